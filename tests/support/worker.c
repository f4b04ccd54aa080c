/* A slow writer that checks what it reads: usage: worker OUTPUT MILLISECONDS INPUT... */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  for (int i = 3; i < argc; i++) {
    char text[16] = "";
    FILE *input = fopen(argv[i], "r");
    if (!input || !fgets(text, sizeof text, input) || strcmp(text, "begun, ended\n")) {
      printf("wet read: %s saw \"%s\" in %s\n", argv[1], text, argv[i]);
      return 1;
    }
    fclose(input);
  }
  FILE *output = fopen(argv[1], "w");
  if (!output) return 2;
  fputs("begun, ", output);
  fflush(output);
  usleep(1000 * (unsigned)atoi(argv[2]));
  fputs("ended\n", output);
  return fclose(output) != 0;
}
