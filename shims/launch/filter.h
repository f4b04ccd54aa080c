/* The seccomp filter, and the table of the calls that it traps. */
#ifndef INKDRY_FILTER_H
#define INKDRY_FILTER_H

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#error "inkdry runs on x86-64 and AArch64"
#endif

enum effect {
  OPENS,
  OPENS_HOW,
  CREATES,
  PROBES,
  READS_LINK,
  LISTS,
  EXECUTES,
  RENAMES,
  LINKS,
  WRITES,
  SETS_MODE,
  REMOVES,
  MAKES_DIRECTORY,
  LOCKS,
  HANDLES_SIGNAL,
  TRACES,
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

uint64_t argument(const struct seccomp_data *, unsigned position);

/* Puts this thread under the filter. Returns the listener, or -1 with errno set.
 *
 * A compiler calls readlink on each part of each header's path, before it opens the header anyway. So that is not
 * trapped for a compile, and nor are its handlers for signals, which only serve to clean up. */
int install_filter(bool for_compile);
void prefer_quick_wakeups(int listener);

/* Whether a call's thread is still alive, and waiting for its answer. */
bool is_waiting(int listener, uint64_t call);

enum { LET_THROUGH = 1 << 30 };
/* `result` is LET_THROUGH, or what the call returns: a negative errno for a failure. */
void answer(int listener, uint64_t call, int result);
/* Copies a descriptor into a caller, as close-on-exec. Returns its number there, or -1, as before Linux 5.9. */
int add_descriptor(int listener, uint64_t call, int fd);
/* The same, and has the call return that number. If this returns false, the call still waits. */
bool answer_with_descriptor(int listener, uint64_t call, int fd);

#endif
