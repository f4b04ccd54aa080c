/* Reports the patterns that make itself expands, as in $(wildcard), to the action that they belong to. */
#ifndef INKDRY_WILDCARDS_H
#define INKDRY_WILDCARDS_H

#include <stdbool.h>

/* A recipe's pattern belongs to its job. One in a nested make's makefiles belongs to the action that runs that make. */
void wildcard_asked(const char *pattern, bool is_nested);

/* Appends the patterns of a target's recipe to the environment of its first job, which needs room for one more. */
void wildcards_add_to(char **environment, const char *target);

#endif
