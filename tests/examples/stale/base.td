enum { ADD };
