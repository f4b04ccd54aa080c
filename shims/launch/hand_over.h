/* Moves a command from inside another launcher's filter to a fresh launcher outside it.
 *
 * A process tree can have only one listener, so a launcher inside another's filter cannot watch its command. But the
 * outer launcher is not under its own filter. It starts a fresh launcher, which takes on the inner one's descriptors,
 * directory, environment, limits and process group, and runs the command. The inner one stays as a proxy: it passes
 * signals on, and ends as the command did. */
#ifndef INKDRY_HAND_OVER_H
#define INKDRY_HAND_OVER_H

#include "orders.h"

/* In the inner launcher. Returns only if the command could not be handed over. */
void hand_over(const struct orders *);
/* The same for a setuid program, which the fresh launcher only starts and waits for. */
_Noreturn void run_outside(const char *program, char **argv);
/* In the fresh launcher. */
_Noreturn void adopt(int socket);

#endif
