#include <stdio.h>

#include "colours.h"

int main(void) {
    for (size_t index = 0; index < sizeof colours / sizeof *colours; index++)
        printf("%s%s", index ? " " : "", colours[index]);
    puts("");
}
