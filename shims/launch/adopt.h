/* Starts a fresh launcher outside the filter, for a process inside it that asks. hand_over.h tells what follows. */
#ifndef INKDRY_ADOPT_H
#define INKDRY_ADOPT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A job that its rule has put in a sandbox, or under another user, must stay there. */
bool is_unconfined(pid_t caller);
/* Returns the number, in the caller, of a socket to the fresh launcher, or a negative errno. */
int offer_adoption(int listener, uint64_t call, pid_t caller);

#endif
