/* Starts the command under the filter.
 *
 * A thread does that, because a filter binds only the thread that installs it and what that thread starts. So the
 * kernel can compile the filter while the launcher waits for its orders, and the command can be started with vfork,
 * which copies nothing, while the launcher goes on to answer its exec. If the launcher runs the command untouched after
 * all, its own exec ends the thread. */
#ifndef INKDRY_CHILD_H
#define INKDRY_CHILD_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct child {
  char **argv;
  bool fixed_addresses;
  bool is_step;
  sigset_t mask;         /* as the launcher found it */
  sighandler_t on_child; /* and SIGCHLD's disposition */
};

/* Begins to install the filter, unless the same has been begun. Returns false if there can be no thread. */
bool prepare_child(bool for_compile);

/* Waits for the filter. Returns its listener, or -1 and sets errno. */
int await_listener(void);

/* Returns at once. If no process can be made, the launcher gets a SIGCHLD with no child. */
void start_child(const struct child *);

/* Waits until the process exists, and returns its id, or -1 if none could be made. Only after start_child. */
pid_t child_pid(void);

/* Tells the step script that this very process is already inside a launcher. */
void mark_step(void);

#endif
