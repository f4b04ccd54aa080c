part.o: part.c
	cc -c part.c
