/* Other processes, as /proc shows them, and this one's own ending. */
#ifndef INKDRY_PROCESS_H
#define INKDRY_PROCESS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { EXIT_USAGE = 2, EXIT_REFUSED = 75 };

struct process {
  pid_t pid, parent;
  unsigned long long start;
  char name[32];
};

/* The kernel's sigaction. The C library hides two signals, which its own posix_spawn leaves ignored. */
struct disposition {
  sighandler_t handler;
  uint64_t flags, restorer, mask;
};

bool read_process(pid_t, struct process *);
char **read_command_line(pid_t);
/* Reads the link /proc/PID/ENTRY into PATH_MAX bytes. */
bool read_process_link(pid_t, const char *entry, char *path);

/* Kills and reaps all that this process started. It must be a subreaper. */
void kill_descendants(void);
/* Closes every descriptor but one, which becomes 3. The standard three become /dev/null. */
void detach_descriptors(int kept);
/* The same, and leaves the session and the directory. */
void detach_keeping(int fd);
void swap_disposition(int signal, const struct disposition *wanted, struct disposition *before);
/* Blocks the signals that a wrapper passes on, and returns a descriptor that delivers them. */
int catch_signals(sigset_t *before);
/* The next signal to pass on, or 0. `*arrived` is the signal even where the terminal gave it to the whole group. */
int next_signal(int signals, int *arrived);

_Noreturn void execute(char **argv);
/* Ends this process in the way that a wait status says another ended. */
_Noreturn void end_like(int status);

#endif
