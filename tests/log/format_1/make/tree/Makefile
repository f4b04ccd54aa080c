all: table.h app

table.h: table.in
	sleep 0.3; cp table.in $@

app: app.c lib/part.o
	cc app.c lib/part.o -o $@

lib/part.o: lib/part.c
	$(MAKE) -C lib

notes.txt:
	echo half > $@; false
