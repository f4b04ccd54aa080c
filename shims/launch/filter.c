#include "filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "untrapped.h"

/* Newer than the oldest headers that inkdry builds with. */
enum {
  WAIT_KILLABLE_RECV = 1 << 5,
  SYNC_WAKE_UP = 1,
  ADD_AND_ANSWER = 1 << 1,
  OPENAT2 = 437,
  FACCESSAT2 = 439,
  FCHMODAT2 = 452,
  IO_URING_SETUP = 425,
  MOVE_MOUNT = 429
};
#define SET_LISTENER_FLAGS _IOW('!', 4, __u64)
struct added_fd { /* the kernel's seccomp_notif_addfd */
  uint64_t id;
  uint32_t flags, source, number, number_flags;
};
#define ADD_FD _IOW('!', 3, struct added_fd)

/* Every 32-bit program calls brk as it starts, and on both i386 and Arm that has this number. */
enum { BRK_32 = 45 };

/* close and fork are never trapped: a trapped call can fail with EINTR, and no program expects that of them. */
static const struct trap traps[] = {
    {SYS_openat, OPENS, .directory = 1, .path = 2, .flags = 3},
    {SYS_newfstatat, PROBES, .directory = 1, .path = 2, .flags = 4},
    {SYS_statx, PROBES, .directory = 1, .path = 2, .flags = 3},
    {SYS_faccessat, PROBES, .directory = 1, .path = 2},
    {FACCESSAT2, PROBES, .directory = 1, .path = 2, .flags = 4},
    {SYS_chdir, PROBES, .path = 1},
    {SYS_readlinkat, READS_LINK, .directory = 1, .path = 2, .no_follow = true},
    {SYS_getdents64, LISTS, .directory = 1},
    {SYS_fchmod, SETS_MODE, .directory = 1, .flags = 2},
    {SYS_fchmodat, SETS_MODE, .directory = 1, .path = 2, .flags = 3},
    {FCHMODAT2, SETS_MODE, .directory = 1, .path = 2, .flags = 3},
    {OPENAT2, OPENS_HOW, .directory = 1, .path = 2, .flags = 3},
    {SYS_execve, EXECUTES, .path = 1},
    {SYS_execveat, EXECUTES, .directory = 1, .path = 2, .flags = 5},
    {SYS_renameat, RENAMES, .directory = 1, .path = 2, .second_directory = 3, .second_path = 4},
    {SYS_renameat2, RENAMES, .directory = 1, .path = 2, .second_directory = 3, .second_path = 4},
    {SYS_linkat, LINKS, .directory = 1, .path = 2, .second_directory = 3, .second_path = 4},
    {SYS_symlinkat, WRITES, .directory = 2, .path = 3, .no_follow = true},
    {SYS_truncate, WRITES, .path = 1},
    {SYS_unlinkat, REMOVES, .directory = 1, .path = 2, .no_follow = true},
    {SYS_mkdirat, MAKES_DIRECTORY, .directory = 1, .path = 2},
    {SYS_flock, LOCKS, .directory = 1},
    {SYS_fcntl, LOCKS, .directory = 1},
    {.number = SYS_rt_sigaction, HANDLES_SIGNAL},
    {.number = SYS_ptrace, TRACES},
    {.number = SYS_chroot, HIDES},
    {.number = SYS_pivot_root, HIDES},
    {.number = SYS_mount, HIDES},
    {.number = MOVE_MOUNT, HIDES},
    {.number = SYS_setns, HIDES},
    {.number = IO_URING_SETUP, MAKES_RING},
#ifdef __x86_64__
    {SYS_open, OPENS, .path = 1, .flags = 2},
    {SYS_creat, CREATES, .path = 1},
    {SYS_stat, PROBES, .path = 1},
    {SYS_lstat, PROBES, .path = 1, .no_follow = true},
    {SYS_access, PROBES, .path = 1},
    {SYS_readlink, READS_LINK, .path = 1, .no_follow = true},
    {SYS_getdents, LISTS, .directory = 1},
    {SYS_chmod, SETS_MODE, .path = 1, .flags = 2},
    {SYS_rename, RENAMES, .path = 1, .second_path = 2},
    {SYS_link, LINKS, .path = 1, .second_path = 2},
    {SYS_symlink, WRITES, .path = 2, .no_follow = true},
    {SYS_unlink, REMOVES, .path = 1, .no_follow = true},
    {SYS_rmdir, REMOVES, .path = 1, .no_follow = true},
    {SYS_mkdir, MAKES_DIRECTORY, .path = 1},
#endif
};

enum { TRAP_COUNT = sizeof traps / sizeof *traps };

const struct trap *trap_of(const struct seccomp_data *call) {
  for (size_t i = 0; call->arch == NATIVE_ARCH && i < TRAP_COUNT; i++)
    if (traps[i].number == call->nr) return &traps[i];
  return NULL;
}

uint64_t argument(const struct seccomp_data *call, unsigned position) {
  return position ? call->args[position - 1] : 0;
}

static struct sock_filter program[TRAP_COUNT * 8 + 32];
static unsigned short length;
static bool is_for_compile;

static void emit(unsigned short code, unsigned value, unsigned char if_true, unsigned char if_false) {
  program[length++] = (struct sock_filter){code, if_true, if_false, value};
}

static void load(size_t offset) { emit(BPF_LD | BPF_W | BPF_ABS, (unsigned)offset, 0, 0); }
static void load_argument(unsigned position) { load(offsetof(struct seccomp_data, args) + 8 * (position - 1)); }
static void give(unsigned action) { emit(BPF_RET | BPF_K, action, 0, 0); }

static void trap_if_among(const unsigned *values, unsigned char count) {
  for (unsigned char i = 0; i < count; i++) emit(BPF_JMP | BPF_JEQ | BPF_K, values[i], (unsigned char)(count - i), 0);
  give(SECCOMP_RET_ALLOW);
}

static void pass_cookie(void) {
  load_argument(6);
  emit(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)COOKIE, 0, 3);
  load(offsetof(struct seccomp_data, args[5]) + 4);
  emit(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)(COOKIE >> 32), 0, 1);
  give(SECCOMP_RET_ALLOW);
}

static void emit_trap(const struct trap *trap) {
  if (is_for_compile && trap->effect == READS_LINK) return;
  unsigned short test = length;
  emit(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)trap->number, 0, 0);
  if (trap->number == SYS_openat || trap->number == SYS_newfstatat || trap->number == SYS_faccessat ||
      trap->number == SYS_readlinkat)
    pass_cookie();
  if (trap->effect == PROBES && trap->flags) { /* fstat, in disguise */
    load_argument(trap->flags);
    emit(BPF_JMP | BPF_JSET | BPF_K, AT_EMPTY_PATH, 0, 1);
    give(SECCOMP_RET_ALLOW);
  } else if (trap->number == SYS_fcntl) {
    load_argument(2);
    trap_if_among((const unsigned[]){F_SETLK, F_SETLKW, F_OFD_SETLK, F_OFD_SETLKW}, 4);
  } else if (trap->effect == HANDLES_SIGNAL) {
    /* Those that come in the course of a program's work, and not to end it. */
    static const unsigned routine[] = {SIGCHLD, SIGALRM,  SIGVTALRM, SIGPROF, SIGUSR1,
                                       SIGUSR2, SIGWINCH, SIGIO,     SIGURG,  SIGCONT};
    enum { FIRST_REAL_TIME = 34 };
    unsigned char count = is_for_compile ? 1 : sizeof routine / sizeof *routine;
    load_argument(2);
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1);
    give(SECCOMP_RET_ALLOW);
    load_argument(1);
    emit(BPF_JMP | BPF_JGE | BPF_K, FIRST_REAL_TIME, count + 1, 0);
    trap_if_among(routine, count);
  } else if (trap->effect == TRACES) {
    load_argument(1);
    trap_if_among((const unsigned[]){PTRACE_TRACEME, PTRACE_ATTACH, PTRACE_SEIZE}, 3);
  }
  give(SECCOMP_RET_USER_NOTIF);
  program[test].jf = (unsigned char)(length - test - 1);
}

/* A binary search. The kernel runs a new filter for every call number there is, to see which always pass. */
static void emit_search(const struct trap *const *sorted, size_t count) {
  if (count <= 3) {
    for (size_t i = 0; i < count; i++) emit_trap(sorted[i]);
    give(SECCOMP_RET_ALLOW);
    return;
  }
  unsigned short test = length;
  emit(BPF_JMP | BPF_JGE | BPF_K, (unsigned)sorted[count / 2]->number, 0, 0);
  emit_search(sorted, count / 2);
  program[test].jt = (unsigned char)(length - test - 1);
  emit_search(sorted + count / 2, count - count / 2);
}

int install_filter(bool for_compile) {
  is_for_compile = for_compile;
  length = 0;
  const struct trap *sorted[TRAP_COUNT];
  for (size_t i = 0; i < TRAP_COUNT; i++) {
    size_t rank = 0;
    for (size_t other = 0; other < TRAP_COUNT; other++) rank += traps[other].number < traps[i].number;
    sorted[rank] = &traps[i];
  }
  load(offsetof(struct seccomp_data, arch));
  emit(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCH, 4, 0);
  load(offsetof(struct seccomp_data, nr));
  trap_if_among((const unsigned[]){BRK_32}, 1);
  give(SECCOMP_RET_USER_NOTIF);
  load(offsetof(struct seccomp_data, nr));
  emit_search(sorted, TRAP_COUNT);

  struct sock_fprog filter = {length, program};
  unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) return -1;
  long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | WAIT_KILLABLE_RECV, &filter);
  if (listener >= 0 || errno != EINVAL) return (int)listener;
  /* Linux 5.0 to 5.4 have listeners but cannot let a call go on. They also lack this flag, which came in 5.7. */
  enum { TSYNC_ESRCH = 1 << 4 };
  return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | TSYNC_ESRCH, &filter);
}

void prefer_quick_wakeups(int listener) { ioctl(listener, SET_LISTENER_FLAGS, SYNC_WAKE_UP); }

bool is_waiting(int listener, uint64_t id) { return !ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id); }

void answer(int listener, uint64_t id, int result) {
  struct seccomp_notif_resp response = {.id = id};
  if (result == LET_THROUGH) response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  else if (result < 0) response.error = result;
  else response.val = result;
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

int add_descriptor(int listener, uint64_t id, int fd) {
  return ioctl(listener, ADD_FD, &(struct added_fd){id, 0, (uint32_t)fd, 0, O_CLOEXEC});
}

bool answer_with_descriptor(int listener, uint64_t id, int fd) {
  if (ioctl(listener, ADD_FD, &(struct added_fd){id, ADD_AND_ANSWER, (uint32_t)fd, 0, O_CLOEXEC}) >= 0) return true;
  int number = errno == EINVAL ? add_descriptor(listener, id, fd) : -1; /* before Linux 5.14 */
  if (number >= 0) answer(listener, id, number);
  return number >= 0;
}
