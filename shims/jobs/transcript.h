/* Writes the transcript of a running make. */
#ifndef INKDRY_TRANSCRIPT_H
#define INKDRY_TRANSCRIPT_H

#include "transcript_format.h"

/* Whether the process that make is about to spawn is a $(shell), and no job. */
bool transcript_expects_shell(void);

/* To be called after each posix_spawn, with make's own words, and 0 if it failed. Only a $(shell) is noted. */
void transcript_shell(char *const *argv, pid_t pid);

/* To be called with the result of each fopen. */
void transcript_file(const char *path, const char *mode, FILE *file);

/* To be called with the result of each glob. */
void transcript_glob(const char *pattern, int result, const glob_t *found);

#endif
