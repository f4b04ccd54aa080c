/* inkdry-watch: tells, before a build, whether anything has changed that the build tool might miss.
 *
 *   inkdry-watch tool|step PID     if so, runs `inkdry-coordinator --remake` with the same arguments
 *   inkdry-watch test STATE        if so, exits with 1
 *
 * It is native because a build with nothing to do cannot wait for Python. It only compares the disk with the watch
 * list, whose format is in launcher/incremental/watch_list.py. Whatever is in doubt goes to Python. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "../shared.h"

enum { MOST_THREADS = 8, BYTES_FOR_A_THREAD = 64 << 10, LOCK_TRIES = 100, LOCK_PAUSE_US = 2000 };

/* The entries of one directory. */
struct group {
  const char *record;
  long long began, ended; /* of the build that used them */
};

static struct group *groups;
static size_t group_count;
static bool strict;
static atomic_size_t next_group;
static atomic_bool changed;

static const char *after(const char *record) { return record + strlen(record) + 1; }

static const char *value_of(const char *name) { return getenv(name) ? getenv(name) : ""; }

static long long nanoseconds(struct timespec time) { return time.tv_sec * 1000000000LL + time.tv_nsec; }

static bool entry_holds(const struct group *group, int directory, bool has_same_names, const char *record) {
  const char *name = strchr(record, ':') + 1;
  if (has_same_names && strchr("mp", *record)) return true;
  struct stat status;
  bool exists = directory >= 0 && !fstatat(directory, name, &status, 0);
  char *rest, text[PATH_MAX];
  switch (*record) {
  case 'm':
    return !exists;
  case 'p':
    return exists;
  case 'c':
    return exists && nanoseconds(status.st_ctim) <= strtoll(record + 1, NULL, 16);
  case 's': {
    ssize_t size = directory < 0 ? -1 : readlinkat(directory, name, text, sizeof text - 1);
    return size >= 0 && (text[size] = 0, !strcmp(text, after(record) + 1));
  }
  }
  if (*record != 'f' && !strict && (exists ? nanoseconds(status.st_mtim) > group->ended : *record == 'g')) return true;
  return exists && status.st_size == strtoll(record + 1, &rest, 16) &&
         nanoseconds(status.st_mtim) == strtoll(rest + 1, NULL, 16) && nanoseconds(status.st_ctim) <= group->ended;
}

static bool group_holds(const struct group *group) {
  struct stat status;
  int directory = open(group->record + 1, O_PATH | O_DIRECTORY | O_CLOEXEC);
  bool has_same_names = directory >= 0 && !fstat(directory, &status) && nanoseconds(status.st_ctim) <= group->began;
  bool holds = true;
  for (const char *record = after(group->record); holds && strchr("fkgmpcs=", *record); record = after(record))
    holds = *record == '=' || (strchr(record, ':') && entry_holds(group, directory, has_same_names, record));
  if (directory >= 0) close(directory);
  return holds;
}

static void *compare_groups(void *unused) {
  for (size_t index; !changed && (index = next_group++) < group_count;)
    if (!group_holds(&groups[index])) changed = true;
  return unused;
}

/* Returns false for a list that is unfinished, asks for a search, or was made for another build or other settings. */
static bool find_groups(const char *text, size_t size, const char *build) {
  long long began = 0, ended = 0;
  long unfinished = 0;
  char *rest;
  if (size < 2 || memcmp(text + size - 2, "E", 2) || !(groups = malloc(size / 2 * sizeof *groups))) return false;
  for (const char *record = text; record < text + size; record = after(record)) {
    if (!*record || *record == 'R' || (*record == 'G' && strcmp(record + 1, value_of("INKDRY_REMAKE_SKIP"))))
      return false;
    if (*record == 'B' && build && strcmp(record + 1, build)) return false;
    unfinished += (*record == 'B') - (*record == 'E');
    strict |= *record == 'S';
    if (*record == 'T') began = strtoll(record + 1, &rest, 16), ended = strtoll(rest + 1, NULL, 16);
    if (*record == 'D') groups[group_count++] = (struct group){record, began, ended};
  }
  return !unfinished;
}

static bool is_unchanged(const char *state, const char *build) {
  char path[PATH_MAX + 8];
  snprintf(path, sizeof path, "%s/watch", state);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  /* The coordinator of the last build may still be writing its part. */
  for (int tries = 0; flock(fd, LOCK_EX | LOCK_NB) && tries < LOCK_TRIES; tries++) usleep(LOCK_PAUSE_US);
  flock(fd, LOCK_UN);
  off_t size = lseek(fd, 0, SEEK_END);
  const char *text = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
  if (text == MAP_FAILED || !find_groups(text, (size_t)size, build)) return false;

  cpu_set_t processors;
  pthread_t threads[MOST_THREADS];
  int count = 0, most = sched_getaffinity(0, sizeof processors, &processors) ? 0 : CPU_COUNT(&processors) - 1;
  while (count < most && count < MOST_THREADS && count < size / BYTES_FOR_A_THREAD &&
         !pthread_create(&threads[count], NULL, compare_groups, NULL))
    count++;
  compare_groups(NULL);
  while (count) pthread_join(threads[--count], NULL);
  return !changed;
}

static bool is_build_unchanged(bool is_step) {
  char cwd[PATH_MAX], logs[PATH_MAX + 8], *state;
  struct stat status;
  if (!getcwd(cwd, sizeof cwd) || stat(".", &status)) return true;
  if (is_step) return is_unchanged(*value_of("INKDRY_DIR") ? value_of("INKDRY_DIR") : "CMakeFiles/inkdry/state", cwd);
  /* `inkdry run` gives INODE:STATE for the directory that its command names. */
  if (strtoull(value_of("INKDRY_STATE"), &state, 10) != status.st_ino || *state++ != ':')
    return is_unchanged(".inkdry", cwd);
  snprintf(logs, sizeof logs, "%s/logs", state);
  return access(logs, F_OK) || is_unchanged(state, cwd);
}

int main(int argc, char **argv) {
  if (argc != 3) return dprintf(2, "inkdry-watch: only inkdry starts this program\n"), 2;
  if (!strcmp(argv[1], "test")) return !is_unchanged(argv[2], NULL);
  if (is_build_unchanged(!strcmp(argv[1], "step"))) return 0;

  char program[PATH_MAX] = "inkdry-coordinator";
  find_beside(argv[0], "../../bin/inkdry-coordinator", program);
  char **kept = environ; /* the build's own Python and preloads are not inkdry's */
  for (char **entry = environ; *entry; entry++)
    if (!starts_with(*entry, "PYTHON") && !starts_with(*entry, PRELOAD)) *kept++ = *entry;
  *kept = NULL;
  execl(program, program, "--remake", argv[1], argv[2], (char *)NULL);
  dprintf(2, "inkdry: warning: stale outputs are not looked for: %s: %m; see `inkdry doctor`\n", program);
  return 0;
}
