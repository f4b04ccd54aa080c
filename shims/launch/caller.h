/* Reads and changes a process that is stopped in a trapped call. */
#ifndef INKDRY_CALLER_H
#define INKDRY_CALLER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "notes.h"

bool read_memory(pid_t, uint64_t address, void *buffer, size_t size);
bool write_memory(pid_t, uint64_t address, const void *buffer, size_t size);
/* Fails with ENAMETOOLONG, and a full buffer, if the text does not end within `size`. */
bool read_text(pid_t, uint64_t address, char *text, size_t size);

bool runs_one_of(pid_t, enum list programs);

/* Called at each exec: has a build tool load the jobs library, and no other program. */
void set_preload(pid_t, uint64_t environment, bool wanted);
/* Called at sigaction: whether the new handler lacks SA_RESTART. Every dash has one for SIGCHLD, and loses nothing by
 * that flag, so it is given the flag instead. */
bool needs_calls_restarted(pid_t, int signal, uint64_t action);
/* Whether nothing has been read from a descriptor yet. */
bool is_at_start_of(pid_t, int fd);

#endif
