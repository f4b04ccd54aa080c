/* A top make or ninja runs inkdry-watch before it decides what to build. Ninja then finds the result in its own log.
 * For make it is a directory of marks, which launcher/incremental/marks/make.py describes. */
#include "remake.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "../launch/untrapped.h"
#include "../shared.h"

#define MARKS "INKDRY_REMAKE" /* the directory of marks, for nested makes and for a make that starts itself again */
#define STARTED "-started"

extern void gmk_eval(const char *text, const void *location) __attribute__((weak));

static pid_t checker;
static int answer = -1;
static char marks[PATH_MAX + 32]; /* those for the directory that make runs in; empty if there are none */

/* The jobs library has taken the place of stat, and a nested make must not seem to have looked. */
static bool look_at(const char *path, struct stat *status) { return !untrapped_stat(path, status, 0); }

static bool wants_check(void) {
  char cwd[PATH_MAX];
  const char *disabled = getenv("INKDRY_DISABLE");
  if (getenv("INKDRY_ACTION") || (gmk_eval && getenv(MARKS))) return false; /* the top tool has made it */
  if ((disabled && !strcmp(disabled, "1")) || !getcwd(cwd, sizeof cwd)) return false;
  return !strstr(cwd, "/CMakeFiles/"); /* a configure check */
}

static void start_check(const char *library) {
  char program[PATH_MAX], tool[16];
  int ends[2];
  if (!wants_check() || !find_beside(library, "inkdry-watch", program) || pipe2(ends, O_CLOEXEC)) return;
  snprintf(tool, sizeof tool, "%d", getpid());
  if (!(checker = fork())) {
    dup2(ends[1], 1);
    execl(program, program, "tool", tool, (char *)NULL);
    _exit(127);
  }
  close(ends[1]);
  answer = ends[0];
}

/* The check prints the directory of marks, if it has made any. */
static void finish_check(void) {
  char directory[PATH_MAX];
  if (answer < 0) return;
  while (checker > 0 && waitpid(checker, NULL, 0) < 0 && errno == EINTR) continue;
  ssize_t size = read(answer, directory, sizeof directory - 1);
  close(answer);
  answer = -1;
  directory[size > 0 ? size : 0] = 0;
  if (gmk_eval || *directory) setenv(MARKS, directory, 1);
  if (!gmk_eval || !*directory) return;
  /* Make has read its environment by now. */
  char text[2 * PATH_MAX + 64], *end = stpcpy(text, "define " MARKS "\n");
  for (const char *letter = directory; *letter; *end++ = *letter++)
    if (*letter == '$') *end++ = '$';
  strcpy(end, "\nendef\nexport " MARKS);
  gmk_eval(text, NULL);
}

/* A bare make or ninja hands nothing on, but its pid begins the name of the socket in a job's ticket. */
static bool find_marks(char directory[PATH_MAX]) {
  if (getenv(MARKS)) return *getenv(MARKS) && snprintf(directory, PATH_MAX, "%s", getenv(MARKS)) > 0;
  char link[32], top[PATH_MAX];
  snprintf(link, sizeof link, "/proc/%d/cwd", atoi(base_name(getenv("INKDRY_ACTION") ?: "")));
  if (!realpath(link, top)) return false;
  for (char *end = top + strlen(top); end; end = strrchr(top, '/')) {
    *end = 0;
    if (snprintf(directory, PATH_MAX, "%s/CMakeFiles/inkdry/state/remake", top) < PATH_MAX && !access(directory, F_OK))
      return true;
  }
  return false;
}

static void take_marks(void) {
  struct stat status;
  char directory[PATH_MAX], path[sizeof marks + 16];
  if (!find_marks(directory) || !look_at(".", &status)) return;
  snprintf(marks, sizeof marks, "%s/%llx", directory, (unsigned long long)status.st_ino);
  snprintf(path, sizeof path, "%s/rules", marks);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) {
    *marks = 0;
    return;
  }
  size_t size = (size_t)lseek(fd, 0, SEEK_END);
  char *text = calloc(size + 1, 1);
  if (text && pread(fd, text, size, 0) > 0) gmk_eval(text, NULL);
  free(text);
  close(fd);
}

/* The check runs while Ninja reads its manifest, and again if Ninja has regenerated that. */
static void before_ninja_opens(const char *path, const char *library) {
  static char manifest[PATH_MAX];
  if (!*manifest && !starts_with(path, "/proc/") && !starts_with(path, "/sys/"))
    snprintf(manifest, sizeof manifest, "%s", path);
  if (!strcmp(path, manifest) && answer < 0) start_check(library);
  else if (!strcmp(base_name(path), ".ninja_log")) finish_check();
}

void remake_before_open(const char *path, const char *library) {
  static bool has_begun;
  if (!gmk_eval) {
    before_ninja_opens(path, library);
  } else if (!has_begun) {
    has_begun = true;
    start_check(library);
    finish_check();
    take_marks();
  }
}

static bool name_mark(const struct stat *status, char *path, size_t size) {
  return *marks && snprintf(path, size, "%s/%llx-%llx", marks, (unsigned long long)status->st_ino,
                            status->st_mtim.tv_sec * 1000000000ULL + (unsigned long long)status->st_mtim.tv_nsec) > 0;
}

void remake_adjust(struct stat *status) {
  char path[sizeof marks + 48];
  if (name_mark(status, path, sizeof path) && !access(path, F_OK)) status->st_mtim = (struct timespec){0, 0};
}

/* The mark that a file has, or has had until its job started, with room for that ending. */
static bool find_mark(const char *file, char mark[PATH_MAX + sizeof STARTED]) {
  char path[sizeof marks + 48];
  struct stat status;
  if (!*marks || !look_at(file, &status) || !name_mark(&status, path, sizeof path) || strlen(path) + 48 > PATH_MAX)
    return false;
  char first[48] = "";
  strcpy(mark, path);
  if (readlink(path, first, sizeof first - 1) > 0) strcpy((char *)base_name(mark), first);
  return true;
}

void remake_job_starts(const char *target) {
  char mark[PATH_MAX + sizeof STARTED], started[sizeof mark];
  if (!find_mark(target, mark) || rename(mark, strcat(strcpy(started, mark), STARTED))) return;
  char path[sizeof marks + 16], line[4096];
  snprintf(path, sizeof path, "%s/../untold", marks);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return;
  ssize_t size = unlinkat(AT_FDCWD, path, 0) ? 0 : read(fd, line, sizeof line);
  if (size > 0) dprintf(2, "%.*s", (int)size, line);
  close(fd);
}

/* After a failure or a signal, make deletes a target whose time is not the one that it saw before the job. */
__attribute__((visibility("default"))) int unlink(const char *path) {
  char mark[PATH_MAX + sizeof STARTED];
  if (!find_mark(path, mark) || access(strcat(mark, STARTED), F_OK)) return unlinkat(AT_FDCWD, path, 0);
  dprintf(2, "inkdry: kept %s after all, as its rule had not changed it\n", path);
  return 0;
}

bool remake_is_check(char *const *argv) {
  for (; *argv; argv++)
    if (strstr(*argv, "CMakeFiles/inkdry/check.sh")) return true;
  return false;
}
