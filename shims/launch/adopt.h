/* A listener of its own for each job of a nested build.
 *
 * A process tree can have only one listener, so a launcher inside another's filter cannot watch its command. But the
 * outer launcher is not under its own filter. It starts a fresh launcher, which takes on the inner one's descriptors,
 * directory, environment, limits and process group, and runs the command. The inner one stays as a proxy: it passes
 * signals on, and ends as the command did. */
#ifndef INKDRY_ADOPT_H
#define INKDRY_ADOPT_H

#include <stdint.h>
#include <sys/types.h>

#include "supervise.h"

/* In the outer launcher. Returns the number of a new descriptor in the caller, or a negative errno. */
int offer_adoption(int listener, uint64_t call, pid_t caller);
/* In the inner launcher. Returns only if the command could not be handed over. */
void hand_over(const struct orders *);
/* In the fresh launcher. */
_Noreturn void adopt(int socket);

#endif
