/* Starts a fresh launcher outside the filter, for a process inside it that asks. hand_over.h tells what follows. */
#ifndef INKDRY_ADOPT_H
#define INKDRY_ADOPT_H

#include <stdint.h>
#include <sys/types.h>

/* Returns the number, in the caller, of a socket to the fresh launcher, or a negative errno. */
int offer_adoption(int listener, uint64_t call, pid_t caller);

#endif
