/* The seccomp filter, and the table of the calls that it traps. */
#ifndef INKDRY_FILTER_H
#define INKDRY_FILTER_H

#include <linux/seccomp.h>
#include <stdbool.h>

enum effect {
  OPENS,
  OPENS_HOW,
  CREATES,
  PROBES,
  EXECUTES,
  RENAMES,
  LINKS,
  WRITES,
  REMOVES,
  MAKES_DIRECTORY,
  LOCKS,
  HANDLES_SIGNAL,
  HIDES,
  MAKES_RING
};

/* Positions of arguments count from 1; 0 means that the call has no such argument. */
struct trap {
  int number;
  enum effect effect;
  unsigned char directory, path, flags, second_directory, second_path;
  bool no_follow;
};

/* NULL for a call of another architecture, whose numbers mean other things. */
const struct trap *trap_of(const struct seccomp_data *);

/* Puts this process under the filter. Returns the listener, or -1 with errno set. */
int install_filter(void);
void prefer_quick_wakeups(int listener);

#endif
