#include "arith.h"

int add(void) { return 1; }
