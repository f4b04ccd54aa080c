/* Has chosen programs load the interpose library (shims/interpose), wherever in the command they run.
 *
 * The dynamic loader of every program looks for /etc/ld.so.preload, and that call is trapped. A chosen program is told
 * that the file exists and names the library. Unlike LD_PRELOAD this shows in no environment, so no other program can
 * inherit it: one built with AddressSanitizer would abort. */
#ifndef INKDRY_INJECT_H
#define INKDRY_INJECT_H

#include <linux/seccomp.h>
#include <stdbool.h>
#include <sys/types.h>

/* Called at each exec, with the program's real path, or with NULL if it must not get the library. */
void choose_for_injection(pid_t, const char *program);

/* Answers a call of a chosen program's loader, or the library's knock for the shared memory. Returns false for any
 * other call. */
bool serve_injection(int listener, const struct seccomp_notif *, int notes, int table);

#endif
