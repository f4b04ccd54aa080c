#include "calls.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/xattr.h>

#include "../shared.h"
#include "caller.h"
#include "filter.h"
#include "inject.h"
#include "tracer.h"

enum { MOST_TOOLS = 256 };

static const char *unwatched;
static bool paths_may_differ; /* the action has mounts or a root of its own */
static bool tool_started;
static pid_t tools[MOST_TOOLS];
static size_t tool_count;

void build_tool_answered(pid_t pid) { tools[tool_count++ % MOST_TOOLS] = pid; }

static bool is_tool(pid_t pid) {
  for (size_t i = 0; i < tool_count && i < MOST_TOOLS; i++)
    if (tools[i] == pid) return true;
  return false;
}

const char *unwatched_reason(void) {
  if (notes_overflowed()) return "it touched more files than can be noted";
  if (tool_started && !tool_count) return "the jobs of its nested build could not be told apart";
  return unwatched ? unwatched : "";
}

static enum verdict try_open(struct attempt *attempt, struct name name, uint64_t flags) {
  if ((flags & O_TMPFILE) == O_TMPFILE) return GO_ON;
  bool exclusive = flags & O_CREAT && flags & O_EXCL;
  name.follow = !(flags & O_NOFOLLOW) && !exclusive;
  bool wants_directory = flags & O_DIRECTORY || name.text[strlen(name.text) - 1] == '/'; /* so it can write nothing */
  if (flags & O_PATH || wants_directory) return try_read(attempt, name, NOTE_PROBE);
  if (exclusive) return try_write(attempt, name, NOTE_CREATE);
  if (flags & O_TRUNC) return try_write(attempt, name, NOTE_WRITE);

  int mode = flags & O_ACCMODE;
  if (mode == O_RDONLY && !(flags & O_CREAT)) return try_read(attempt, name, NOTE_READ);
  if (flags & O_APPEND && mode == O_WRONLY) return try_write(attempt, name, NOTE_APPEND);
  enum verdict verdict = mode == O_WRONLY ? GO_ON : try_read(attempt, name, NOTE_READ);
  if (verdict == ASK || (verdict == ABSENT && !(flags & O_CREAT))) return verdict;
  return try_write(attempt, name, NOTE_WRITE);
}

/* The kernel opens a script's interpreter by itself. */
static enum verdict try_interpreter(struct attempt *attempt) {
  char line[257] = {0};
  int fd = open(attempt->place.path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return GO_ON;
  bool is_script = read(fd, line, sizeof line - 1) > 2 && starts_with(line, "#!");
  close(fd);
  if (!is_script) return GO_ON;
  char *interpreter = line + 2 + strspn(line + 2, " \t");
  interpreter[strcspn(interpreter, " \t\n")] = 0;
  return try_read(attempt, (struct name){AT_FDCWD, interpreter, true}, NOTE_EXEC) == ASK ? ASK : GO_ON;
}

static bool gains_privileges(const struct place *program) {
  const struct stat *status = &program->status;
  bool gains = (status->st_mode & S_ISUID && status->st_uid != geteuid()) ||
               (status->st_mode & S_ISGID && status->st_mode & S_IXGRP && status->st_gid != getegid()) ||
               (geteuid() && getxattr(program->path, "security.capability", NULL, 0) > 0);
  return gains && !prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) && !access(program->path, X_OK);
}

static enum verdict try_exec(struct attempt *attempt, struct name name, uint64_t environment) {
  enum verdict verdict = try_read(attempt, name, NOTE_EXEC);
  if (verdict != GO_ON || attempt->place.error || !S_ISREG(attempt->place.status.st_mode)) return verdict;
  if (gains_privileges(&attempt->place)) return unwatched = "it ran a setuid program", PRIVILEGED;
  bool starts_tool = is_build_tool(base_name(name.text));
  choose_for_injection(attempt->pid, paths_may_differ ? NULL : attempt->place.path);
  verdict = try_interpreter(attempt);
  tool_started |= starts_tool && getenv(DORMANT_PREFIX "LD_PRELOAD");
  if (verdict == GO_ON) set_preload(attempt->pid, environment, starts_tool);
  return verdict;
}

/* The old name's content goes on under the new one, so it is an input. */
static enum verdict try_second_name(struct attempt *attempt, struct name old, struct name new, bool removes_old) {
  old.follow = new.follow = false;
  enum verdict verdict = try_read(attempt, old, NOTE_READ);
  if (verdict != GO_ON || (removes_old && attempt->place.error)) return verdict;
  if (removes_old && (verdict = try_write(attempt, old, NOTE_REMOVE)) != GO_ON) return verdict;
  return try_write(attempt, new, NOTE_WRITE);
}

static bool read_name(pid_t pid, const struct seccomp_data *call, unsigned directory, unsigned path, char *text,
                      struct name *name) {
  *name = (struct name){directory ? (int)argument(call, directory) : AT_FDCWD, text, true};
  *text = 0;
  return !path || read_text(pid, argument(call, path), text, PATH_MAX);
}

static enum verdict unreadable(void) {
  static bool is_known;
  if (is_known || (errno != EPERM && errno != ENOSYS && errno != EACCES)) return GO_ON;
  is_known = true;
  unwatched = "it ran a program whose memory cannot be read";
  return UNREADABLE;
}

static enum verdict try_trap(const struct trap *trap, const struct seccomp_data *call, struct attempt *attempt) {
  char text[PATH_MAX], second_text[PATH_MAX];
  struct name name, second;
  uint64_t flags = argument(call, trap->flags);
  if (!read_name(attempt->pid, call, trap->directory, trap->path, text, &name) ||
      !read_name(attempt->pid, call, trap->second_directory, trap->second_path, second_text, &second))
    return unreadable();
  if (trap->path && !*text && trap->effect != EXECUTES && trap->effect != LINKS) return GO_ON;
  name.follow = !trap->no_follow;

  switch (trap->effect) {
  case OPENS_HOW:
    return read_memory(attempt->pid, flags, &flags, sizeof flags) ? try_open(attempt, name, flags) : GO_ON;
  case OPENS:
    return try_open(attempt, name, flags);
  case CREATES:
    return try_open(attempt, name, O_WRONLY | O_CREAT | O_TRUNC);
  case WRITES:
    return try_write(attempt, name, NOTE_WRITE);
  case PROBES:
    name.follow &= !(flags & AT_SYMLINK_NOFOLLOW);
    return try_read(attempt, name, NOTE_PROBE);
  case READS_LINK:
    return try_read(attempt, name, NOTE_PROBE);
  case LISTS:
    return attempt->by_tool || !is_at_start_of(attempt->pid, name.directory_fd) ? GO_ON
                                                                                : try_read(attempt, name, NOTE_LIST);
  case SETS_MODE:
    return try_setting_mode(attempt, name, (mode_t)flags);
  case TRACES:
    return WANTS_TO_TRACE;
  case EXECUTES:
    return try_exec(attempt, name, argument(call, trap->path + 2u));
  case RENAMES:
    return try_second_name(attempt, name, second, true);
  case LINKS:
    return *text ? try_second_name(attempt, name, second, false) : try_write(attempt, second, NOTE_WRITE);
  case REMOVES:
    return try_write(attempt, name, NOTE_REMOVE);
  case MAKES_DIRECTORY:
    return try_write(attempt, name, NOTE_MAKE_DIRECTORY);
  case LOCKS:
    return try_write(attempt, name, NOTE_LOCK);
  case HANDLES_SIGNAL:
    if (!attempt->by_tool && needs_calls_restarted(attempt->pid, (int)argument(call, 1), argument(call, 2)))
      trace_signals(attempt->pid);
    return GO_ON;
  case HIDES:
    paths_may_differ = true;
    unwatched = "it used mounts or a root directory of its own";
    return GO_ON;
  case MAKES_RING:
    if (runs_one_of(attempt->pid, RING_IS_OPTIONAL)) return UNSUPPORTED;
    unwatched = "it used io_uring, whose opens cannot be seen";
    return GO_ON;
  }
  return GO_ON;
}

enum verdict try_call(const struct seccomp_data *call, struct attempt *attempt) {
  const struct trap *trap = trap_of(call);
  if (!trap) return unwatched = "it ran a 32-bit program", GO_ON;
  attempt->by_tool = is_tool(attempt->pid);
  attempt->place.error = ENOENT;
  enum verdict verdict = try_trap(trap, call, attempt);
  if (verdict == UNWATCHED) unwatched = "it used a path longer than PATH_MAX";
  return verdict == UNWATCHED || (verdict == ABSENT && paths_may_differ) ? GO_ON : verdict;
}
