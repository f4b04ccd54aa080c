#ifndef INKDRY_CONFINE_H
#define INKDRY_CONFINE_H

#include <stdbool.h>

/* Keeps the calling thread, and all that it starts, from changing anything outside `scratch`. Needs Landlock. */
bool confine(const char *scratch);

#endif
