/* Runs a rule before its build tool does, in the slot of a held reader. launcher/live/early/runs.py is the other side.
 *
 * The reader's launcher starts a runner, from its main thread, which is outside the filter. The runner stands in for
 * the build tool: it starts each of the rule's commands under a launcher of its own. It is in the reader's process
 * group, so that Ctrl-C reaches it, but it may outlive the reader. */
#ifndef INKDRY_EARLY_H
#define INKDRY_EARLY_H

#include <signal.h>
#include <sys/types.h>

/* In the environment of the rule's launchers: `TOKEN:SOCKET`. */
#define EARLY_TICKET "INKDRY_EARLY"

/* Starts a runner, with this signal mask, on its own socket to the coordinator. Closes the socket. */
void start_runner(int socket, const sigset_t *mask);
/* The latest runner, or 0. */
pid_t runner_pid(void);
/* Tells that a child has been reaped, whose id may be used again. */
void forget_runner(pid_t reaped);

_Noreturn void be_runner(int socket);

#endif
