/* The part of the jobs library that has make and ninja run the rules whose outputs are stale. */
#ifndef INKDRY_REMAKE_H
#define INKDRY_REMAKE_H

#include <stdbool.h>
#include <sys/stat.h>

/* The tool is about to open a file. `library` is the path of the jobs library. */
void remake_before_open(const char *path, const char *library);

/* Gives a stale output the oldest of times, until its job has started. */
void remake_adjust(struct stat *status);

/* `target` is make's $@, or empty. */
void remake_job_starts(const char *target);

/* Whether a job is the check that `inkdry cmake` adds, which needs no launcher. */
bool remake_is_check(char *const *argv);

#endif
