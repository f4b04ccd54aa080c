#include "inject.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "../shared.h"
#include "caller.h"
#include "filter.h"
#include "notes.h"

#define PRELOAD_LIST "/etc/ld.so.preload"
/* Its real path may have a space, or be out of the program's reach. */
#define LIBRARY "/inkdry/libinkdry-interpose.so"

enum { MOST_CHOSEN = 64 };

static pid_t chosen[MOST_CHOSEN]; /* from their exec until the library has what it needs; forgetting one costs time */

static bool is_same_user(pid_t pid) {
  char path[32];
  struct stat status;
  snprintf(path, sizeof path, "/proc/%d", pid);
  return !stat(path, &status) && status.st_uid == geteuid();
}

void choose_for_injection(pid_t pid, const char *program) {
  pid_t *slot = &chosen[pid % MOST_CHOSEN];
  if (*slot == pid) *slot = 0;
  if (program && *first_of(INTERPOSE_LIBRARY) && is_listed(INTERPOSED_PROGRAMS, program) && is_same_user(pid))
    *slot = pid;
}

static int open_list(void) {
  int list = memfd_create("inkdry-preload", MFD_CLOEXEC);
  if (list >= 0 && write(list, LIBRARY "\n", sizeof LIBRARY) != sizeof LIBRARY) close(list), list = -1;
  return list;
}

static bool give_and_close(int listener, uint64_t call, int fd) {
  bool given = fd >= 0 && answer_with_descriptor(listener, call, fd);
  if (fd >= 0) close(fd);
  return given;
}

bool serve_injection(int listener, const struct seccomp_notif *call, int notes, int table) {
  pid_t pid = (pid_t)call->pid, *slot = &chosen[pid % MOST_CHOSEN];
  const struct trap *trap = *slot == pid ? trap_of(&call->data) : NULL;
  if (!trap || (trap->effect != OPENS && trap->effect != PROBES)) return false;
  int directory = (int)argument(&call->data, trap->directory);
  if (directory == KNOCK_NOTES) return answer_with_descriptor(listener, call->id, notes);
  if (directory == KNOCK_TABLE) return *slot = 0, answer_with_descriptor(listener, call->id, table);

  char path[sizeof LIBRARY];
  if (!read_text(pid, argument(&call->data, trap->path), path, sizeof path)) return false;
  if (!strcmp(path, LIBRARY))
    return give_and_close(listener, call->id, open(first_of(INTERPOSE_LIBRARY), O_RDONLY | O_CLOEXEC));
  if (strcmp(path, PRELOAD_LIST)) return false;
  if (trap->effect == OPENS) return give_and_close(listener, call->id, open_list());
  /* The loader complains of a library that it cannot open. */
  if (!access(PRELOAD_LIST, F_OK) || access(first_of(INTERPOSE_LIBRARY), R_OK)) return *slot = 0, false;
  answer(listener, call->id, 0);
  return true;
}
