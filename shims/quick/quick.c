/* Preloaded into known compilers, this notes their reads from inside, which saves a round trip to the launcher for
 * each.
 *
 * It decides with the launcher's own code. Whatever would need a question, and whatever this library does not see, is
 * an ordinary call, which the filter traps. */
#undef _FORTIFY_SOURCE /* which would define open itself */
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../launch/access.h"
#include "../launch/untrapped.h"

#define EXPORTED __attribute__((visibility("default")))

enum { NOT_MAPPED, MAPPING, MAPPED, UNUSABLE };

static int open_shared(long launcher, long fd, int flags) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%ld/fd/%ld", launcher, fd);
  return untrapped_open(path, flags | O_CLOEXEC);
}

/* INKDRY_NOTES is the launcher's pid, and its descriptors for the notes and the table. */
static bool map_from_launcher(void) {
  char *rest = getenv("INKDRY_NOTES");
  if (!rest || !*rest) return false;
  long launcher = strtol(rest, &rest, 10);
  int notes = open_shared(launcher, strtol(rest, &rest, 10), O_RDWR);
  int table = open_shared(launcher, strtol(rest, &rest, 10), O_RDONLY);
  bool mapped = map_notes(notes) && map_table(table);
  close(notes);
  close(table);
  return mapped;
}

static bool is_ready(void) {
  static int state;
  int seen = NOT_MAPPED;
  if (__atomic_compare_exchange_n(&state, &seen, MAPPING, false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))
    __atomic_store_n(&state, seen = map_from_launcher() ? MAPPED : UNUSABLE, __ATOMIC_RELEASE);
  return seen == MAPPED;
}

/* Makes one of the calls that take a directory, a path and two more arguments. */
static int call(long number, const char *path, long third, long fourth, enum note kind, bool follow) {
  struct attempt attempt;
  int before = errno;
  attempt.pid = attempt.grant_count = 0;
  attempt.by_tool = attempt.unguarded = false;
  enum verdict verdict =
      path && *path && is_ready() ? try_read(&attempt, (struct name){AT_FDCWD, path, follow}, kind) : ASK;
  errno = verdict == ABSENT ? ENOENT : before;
  if (verdict == ABSENT) return -1;
  if (verdict == GO_ON && number == SYS_newfstatat && attempt.is_resolved && !attempt.place.error)
    return *(struct stat *)third = attempt.place.status, 0;
  if (verdict == GO_ON) return untrapped(number, path, third, fourth);
  return (int)syscall(number, (long)AT_FDCWD, path, third, fourth, 0L, 0L);
}

EXPORTED int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  long mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
  va_end(rest);
  if (flags & ~(O_CLOEXEC | O_NOCTTY | O_NONBLOCK))
    return (int)syscall(SYS_openat, (long)AT_FDCWD, path, (long)flags, mode, 0L, 0L);
  return call(SYS_openat, path, flags, 0, NOTE_READ, true);
}

EXPORTED int stat(const char *path, struct stat *status) {
  return call(SYS_newfstatat, path, (long)status, 0, NOTE_PROBE, true);
}

EXPORTED int lstat(const char *path, struct stat *status) {
  return call(SYS_newfstatat, path, (long)status, AT_SYMLINK_NOFOLLOW, NOTE_PROBE, false);
}

EXPORTED int access(const char *path, int mode) { return call(SYS_faccessat, path, mode, 0, NOTE_PROBE, true); }

static bool always(void *context, const char *link) { return (void)context, (void)link, true; }

/* GCC calls this for each place where a system header may be, and the C library's asks the kernel about every part of
 * the path. The directories are known here already, and what that saves pays for much of the watching. */
EXPORTED char *realpath(const char *path, char *result) {
  struct place place;
  char *real = NULL;
  int before = errno;
  bool is_resolved =
      path && *path && is_ready() && resolve(0, (struct name){AT_FDCWD, path, true}, always, NULL, &place) == RESOLVED;
  errno = before;
  if (!is_resolved || (place.error && place.error != ENOENT)) real = canonicalize_file_name(path);
  else if (place.error) errno = ENOENT;
  else real = strdup(place.path);
  if (!real || !result) return real;
  strcpy(result, real);
  free(real);
  return result;
}
