/* Loaded into the system's compilers and a few other busy programs, this notes their reads from inside, which saves a
 * round trip to the launcher for each. shims/launch/inject.h tells how it gets there.
 *
 * It decides with the launcher's own code. Whatever would need a question, and whatever this library does not see, is
 * an ordinary call, which the filter traps. */
#undef _FORTIFY_SOURCE /* which would define open itself */
#include <dlfcn.h>
#include <stdarg.h>

#include "../launch/access.h"
#include "../launch/untrapped.h"
#include "../shared.h"

#define EXPORTED __attribute__((visibility("default")))
/* A program built with _FILE_OFFSET_BITS=64 calls the same function by another name. */
#define ALSO_AS_64(name) EXPORTED __typeof__(name##64) name##64 __attribute__((alias(#name)))

static bool is_ready;

__attribute__((constructor)) static void map_shared_memory(void) {
  int before = errno, notes = (int)knock(KNOCK_NOTES, ""), table = (int)knock(KNOCK_TABLE, "");
  is_ready = map_notes(notes) && map_table(table);
  close(notes);
  close(table);
  errno = before;
}

/* Makes one of the calls that take a directory, a path and two more arguments. */
static int call(long number, const char *path, long third, long fourth, enum note kind, bool follow) {
  struct attempt attempt;
  int before = errno;
  attempt.pid = attempt.grant_count = 0;
  attempt.by_tool = attempt.unguarded = false;
  enum verdict verdict =
      path && *path && is_ready ? try_read(&attempt, (struct name){AT_FDCWD, path, follow}, kind) : ASK;
  errno = verdict == ABSENT ? ENOENT : before;
  if (verdict == ABSENT) return -1;
  if (verdict != GO_ON) return (int)syscall(number, (long)AT_FDCWD, path, third, fourth, 0L, 0L);
  if (number != SYS_newfstatat || !attempt.is_resolved || attempt.place.error)
    return untrapped(number, path, third, fourth);
  *(struct stat *)third = attempt.place.status;
  return 0;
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
ALSO_AS_64(open);

EXPORTED FILE *fopen(const char *path, const char *mode) {
  static __typeof__(fopen) *real;
  if (strcmp(mode, "r") && strcmp(mode, "rb")) {
    if (!real) real = dlsym(RTLD_NEXT, "fopen");
    return real(path, mode);
  }
  int fd = call(SYS_openat, path, O_RDONLY, 0, NOTE_READ, true);
  FILE *file = fd < 0 ? NULL : fdopen(fd, mode);
  if (!file && fd >= 0) close(fd);
  return file;
}
ALSO_AS_64(fopen);

EXPORTED int stat(const char *path, struct stat *status) {
  return call(SYS_newfstatat, path, (long)status, 0, NOTE_PROBE, true);
}

EXPORTED int lstat(const char *path, struct stat *status) {
  return call(SYS_newfstatat, path, (long)status, AT_SYMLINK_NOFOLLOW, NOTE_PROBE, false);
}

EXPORTED int access(const char *path, int mode) { return call(SYS_faccessat, path, mode, 0, NOTE_PROBE, true); }

static bool is_outside_build(void *unused, const char *path) {
  (void)unused;
  return !is_guarded(path) && !may_be_wet(path);
}

/* GCC calls this for each place where a system header may be, and the C library's asks the kernel about every part of
 * the path. The directories are known here already, and what that saves pays for much of the watching. */
EXPORTED char *realpath(const char *path, char *result) {
  struct place place;
  char *real = NULL;
  int before = errno;
  bool is_known = path && *path == '/' && is_ready &&
                  resolve(0, (struct name){AT_FDCWD, path, true}, is_outside_build, NULL, &place) == RESOLVED &&
                  is_outside_build(NULL, place.path) && (!place.error || place.error == ENOENT);
  errno = before;
  if (!is_known) real = canonicalize_file_name(path);
  else if (place.error) errno = ENOENT;
  else real = strdup(place.path);
  if (!real || !result) return real;
  strcpy(result, real);
  free(real);
  return result;
}

/* The same, in programs built with _FORTIFY_SOURCE. */
EXPORTED char *__realpath_chk(const char *path, char *result, size_t size) {
  if (size < PATH_MAX) abort();
  return realpath(path, result);
}
