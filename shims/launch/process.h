/* Looks at other processes through /proc, starts and kills them, and ends this one. */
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

bool read_process(pid_t, struct process *);
char **read_command_line(pid_t);
/* Reads the link /proc/PID/ENTRY into PATH_MAX bytes. */
bool read_process_link(pid_t, const char *entry, char *path);
/* The first number after a label in /proc/PID/status, read as hexadecimal, or 0. */
uint64_t status_field(pid_t, const char *label);

/* Kills and reaps all that this process started, but one child and what is below it. It must be a subreaper. */
void kill_descendants(pid_t spared);
/* Closes every descriptor but one, which becomes 3. The standard three become /dev/null. */
void detach_descriptors(int kept);
/* The same, and leaves the session and the directory. */
void detach_keeping(int fd);

/* Starts this very program again. Returns its id, or -1. */
pid_t start_launcher(char **argv, const sigset_t *mask);
_Noreturn void execute(char **argv);
/* A wait status as a shell gives it. */
int shell_status(int status);
/* Ends this process in the way that a wait status says another ended. */
_Noreturn void end_like(int status);

#endif
