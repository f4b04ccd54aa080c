/* Passes the signals that a launcher gets on to its command, so that each arrives there once.
 *
 * A signal sent to the whole process group has reached the command already, and one sent to the launcher alone has not.
 * Nothing in a signal tells which it was. So the launcher keeps a witness in its group: a process that does nothing,
 * and blocks every signal. What is pending there was sent to the group. Linux signals a group's newest members first,
 * so the witness has a signal before the launcher has. */
#ifndef INKDRY_SIGNALS_H
#define INKDRY_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The kernel's sigaction. The C library hides two signals, which its own posix_spawn leaves ignored. */
struct disposition {
  sighandler_t handler;
  uint64_t flags, restorer, mask;
};

void swap_disposition(int signal, const struct disposition *wanted, struct disposition *before);

/* Blocks the signals that are passed on, and returns a descriptor that delivers them. */
int catch_signals(sigset_t *before);

/* Starts a new witness. Call it once the command exists: an earlier signal to the group has missed the command. */
void watch_group(void);
void stop_watching_group(void);

/* Takes one signal, and sends it to the command and to an early run's runner if they lack it. Either may be 0. Returns
 * the signal, if it is one by which a build is interrupted and is not ignored, and otherwise 0. */
int pass_signal_on(int signals, pid_t command, pid_t runner);
/* Whether pass_signal_on has returned a signal. */
bool was_interrupted(void);

#endif
