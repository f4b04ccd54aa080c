#include "tracer.h"

#ifdef __x86_64__

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "../shared.h"
#include "caller.h"
#include "filter.h"
#include "process.h"
#include "wire.h"

enum { RESTART_IF_ASKED = -512, RESTART_UNLESS_HANDLED = -514, RED_ZONE = 128 };

static bool seize(pid_t thread) {
  return !ptrace(PTRACE_SEIZE, thread, 0L, (long)(PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC));
}

void trace_signals(pid_t thread) {
  char path[64];
  if (!seize(thread)) return; /* as when it is traced already */
  snprintf(path, sizeof path, "/proc/%d/task", thread);
  DIR *threads = opendir(path);
  for (struct dirent *entry; threads && (entry = readdir(threads));)
    if (atoi(entry->d_name)) seize(atoi(entry->d_name));
  if (threads) closedir(threads);
}

static bool opens_pipe_or_device(pid_t thread, const struct trap *trap, const struct seccomp_data *call) {
  char name[PATH_MAX], start[64];
  struct stat status;
  int directory = trap->directory ? (int)argument(call, trap->directory) : AT_FDCWD;
  if (directory == AT_FDCWD) snprintf(start, sizeof start, "/proc/%d/cwd", thread);
  else snprintf(start, sizeof start, "/proc/%d/fd/%d", thread, directory);
  int fd = open(start, O_PATH | O_CLOEXEC);
  bool found = read_text(thread, argument(call, trap->path), name, sizeof name) && !fstatat(fd, name, &status, 0);
  close(fd);
  bool is_plain_device = !strcmp(name, "/dev/null") || !strcmp(name, "/dev/urandom") || !strcmp(name, "/dev/zero");
  return found && (S_ISFIFO(status.st_mode) || (S_ISCHR(status.st_mode) && !is_plain_device));
}

/* Whether only the filter can have made a call wait. */
static bool never_waits_plainly(pid_t thread, const struct user_regs_struct *registers) {
  struct seccomp_data call = {.nr = (int)registers->orig_rax,
                              .arch = NATIVE_ARCH,
                              .args = {registers->rdi, registers->rsi, registers->rdx, registers->r10}};
  const struct trap *trap = trap_of(&call);
  if (!trap) return false;
  if (call.nr == SYS_flock) return call.args[1] & (LOCK_NB | LOCK_UN);
  if (call.nr == SYS_fcntl) return (int)call.args[1] == F_SETLK || (int)call.args[1] == F_OFD_SETLK;
  bool opens = trap->effect == OPENS || trap->effect == OPENS_HOW || trap->effect == CREATES;
  return !opens || !opens_pipe_or_device(thread, trap, &call);
}

static void mend_interrupted_call(pid_t thread) {
  struct user_regs_struct registers;
  if (ptrace(PTRACE_GETREGS, thread, 0L, &registers) || (long)registers.orig_rax < 0) return;
  long result = (long)registers.rax;
  if (result == RESTART_IF_ASKED && never_waits_plainly(thread, &registers)) result = RESTART;
  else if (result == -EINTR) result = RESTART_UNLESS_HANDLED; /* a traced epoll_wait wakes even at an ignored signal */
  else return;
  registers.rax = (unsigned long)result;
  ptrace(PTRACE_SETREGS, thread, 0L, &registers);
}

/* The signal that a thread has stopped to take, or 0 at any other stop. */
static long signal_of(int status) { return status >> 16 ? 0 : WSTOPSIG(status); }

void resume_traced(pid_t thread, int status) {
  int event = status >> 16;
  if (signal_of(status)) mend_interrupted_call(thread);
  if (event == PTRACE_EVENT_EXEC) ptrace(PTRACE_DETACH, thread, 0L, 0L);
  else if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP) ptrace(PTRACE_LISTEN, thread, 0L, 0L);
  else ptrace(PTRACE_CONT, thread, 0L, signal_of(status));
}

/* Waits for an interrupted thread to stop, but leaves its end for the launcher's loop. Returns its status, or 0. */
static int await_stop(pid_t thread) {
  for (int tries = 0, status; tries < 20000; tries++, usleep(100)) {
    siginfo_t change = {0};
    if (waitid(P_PID, (id_t)thread, &change, WEXITED | WNOHANG | WNOWAIT | __WALL)) return 0;
    if (change.si_pid) return change.si_code == CLD_TRAPPED && waitpid(thread, &status, __WALL) > 0 ? status : 0;
  }
  return 0;
}

bool make_way_for_tracer(int listener, const struct seccomp_notif *call) {
  pid_t caller = (pid_t)call->pid, thread = call->data.args[0] == PTRACE_TRACEME ? caller : (pid_t)call->data.args[1];
  if (ptrace(PTRACE_INTERRUPT, thread, 0L, 0L)) return false;
  if (thread == caller) answer(listener, call->id, RESTART); /* it cannot stop while its call waits */
  int status = await_stop(thread);
  if (status) mend_interrupted_call(thread), ptrace(PTRACE_DETACH, thread, 0L, signal_of(status));
  return thread == caller;
}

/* Writes `inkdry-launch --outside PROGRAM ARGUMENT...` below a thread's stack, and has its execve take that. */
static bool replace_command(pid_t thread, struct user_regs_struct *registers, const char *program) {
  struct {
    char launcher[PATH_MAX], option[16], program[PATH_MAX];
  } texts = {.option = "--outside"};
  read_process_link(getpid(), "exe", texts.launcher);
  snprintf(texts.program, sizeof texts.program, "%s", program);
  uint64_t at = (registers->rsp - RED_ZONE - sizeof texts) & ~15UL, *argv = grow(NULL, 4 * sizeof *argv);
  argv[0] = at, argv[1] = at + sizeof texts.launcher, argv[2] = argv[1] + sizeof texts.option;
  size_t count = 3;
  while (read_memory(thread, registers->rsi + (count - 3) * sizeof *argv, &argv[count], sizeof *argv) && argv[count])
    argv = grow(argv, (++count + 1) * sizeof *argv);
  argv[count++] = 0;
  uint64_t list = at - count * sizeof *argv;
  bool written =
      write_memory(thread, at, &texts, sizeof texts) && write_memory(thread, list, argv, count * sizeof *argv);
  free(argv);
  registers->rdi = at, registers->rsi = registers->rsp = list;
  return written;
}

bool divert_exec(int listener, const struct seccomp_notif *call, const char *program) {
  static pid_t failed; /* its call comes again, and is then let through */
  pid_t thread = (pid_t)call->pid;
  struct user_regs_struct registers;
  if (thread == failed) return false;
  seize(thread);
  if (ptrace(PTRACE_INTERRUPT, thread, 0L, 0L)) return false;
  answer(listener, call->id, RESTART);
  int status = await_stop(thread);
  bool replaced = status && !ptrace(PTRACE_GETREGS, thread, 0L, &registers) &&
                  replace_command(thread, &registers, program) && !ptrace(PTRACE_SETREGS, thread, 0L, &registers);
  if (!replaced) failed = thread;
  if (status) ptrace(PTRACE_DETACH, thread, 0L, signal_of(status));
  return true;
}

#else

void trace_signals(pid_t thread) { (void)thread; }
void resume_traced(pid_t thread, int status) { (void)thread, (void)status; }

bool make_way_for_tracer(int listener, const struct seccomp_notif *call) { return (void)listener, (void)call, false; }

bool divert_exec(int listener, const struct seccomp_notif *call, const char *program) {
  return (void)listener, (void)call, (void)program, false;
}

#endif
