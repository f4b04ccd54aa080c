/* Writes a checksum of its inputs, in two halves with a pause between: racing_worker OUTPUT MILLISECONDS INPUT...
   It takes whatever it finds, so only the oracle can tell that a read was wet. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  uint32_t crc = ~0u;
  for (int i = 3; i < argc; i++) {
    FILE *input = fopen(argv[i], "r");
    if (!input) continue;
    for (int byte; (byte = getc(input)) != EOF;) {
      crc ^= (uint32_t)byte;
      for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    fclose(input);
  }
  FILE *output = fopen(argv[1], "w");
  if (!output) return 2;
  fputs("begun ", output);
  fflush(output);
  usleep(1000 * (unsigned)atoi(argv[2]));
  fprintf(output, "%08x\n", ~crc);
  return fclose(output) != 0;
}
