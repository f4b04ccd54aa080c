/* Confines a $(shell) that has to run a second time, because the running make kept no transcript of it.
 *
 * The first run has already made its changes, so the second gives the same answer if its own seem to succeed and
 * vanish. Landlock and seccomp stop the changes. The functions at the end only make a refused write look like a
 * success. */
#include "confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../jobs/transcript_format.h"

/* The numbers of calls that older headers lack are the same on every architecture. */
enum { IO_URING_SETUP = 425, CREATE_RULESET = 444, ADD_RULE = 445, RESTRICT_SELF = 446, FCHMODAT2 = 452 };
enum { PATH_BENEATH = 1, WRITE_FILE = 1 << 1, REMOVE_OR_MAKE_ANYTHING = 0x1ff0 };

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#define OLD_CALLS                                                                                                      \
  SYS_unlink, SYS_rmdir, SYS_rename, SYS_link, SYS_symlink, SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes,   \
      SYS_futimesat,
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#define OLD_CALLS
#endif

static const unsigned vanishing[] = {
    OLD_CALLS SYS_unlinkat,
    SYS_renameat,
    SYS_renameat2,
    SYS_linkat,
    SYS_symlinkat,
    SYS_fchmod,
    SYS_fchmodat,
    FCHMODAT2,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    SYS_truncate,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
    SYS_kill,
};
static const unsigned refused[] = {SYS_socket, IO_URING_SETUP};

static bool allow(int rules, const char *path, uint64_t access) {
  struct __attribute__((packed)) {
    uint64_t access;
    int32_t descriptor;
  } rule = {access, (int)syscall(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC)};
  bool added = !syscall(ADD_RULE, rules, PATH_BENEATH, &rule, 0);
  close(rule.descriptor);
  return added;
}

static bool forbid_writes(const char *scratch) {
  uint64_t writes = WRITE_FILE | REMOVE_OR_MAKE_ANYTHING;
  int rules = (int)syscall(CREATE_RULESET, &writes, sizeof writes, 0);
  bool done =
      allow(rules, scratch, writes) && allow(rules, "/dev/null", WRITE_FILE) && !syscall(RESTRICT_SELF, rules, 0);
  close(rules);
  return done;
}

static struct sock_filter *answer(struct sock_filter *next, const unsigned *calls, size_t count, unsigned error) {
  for (size_t i = 0; i < count; i++) {
    *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], 0, 1);
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error);
  }
  return next;
}

static bool filter_calls(void) {
  enum { VANISHING = sizeof vanishing / sizeof *vanishing, REFUSED = sizeof refused / sizeof *refused };
  struct sock_filter code[5 + 2 * (VANISHING + REFUSED)] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
  };
  struct sock_filter *last = answer(answer(code + 4, vanishing, VANISHING, 0), refused, REFUSED, EACCES);
  *last = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  return !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof code / sizeof *code, code});
}

bool confine(const char *scratch) {
  return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && forbid_writes(scratch) && filter_calls();
}

static int open_or_discard(int directory, const char *path, int flags, va_list rest) {
  int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
  int opened = (int)syscall(SYS_openat, directory, path, flags, mode);
  if (opened >= 0 || errno != EACCES || (flags & O_ACCMODE) == O_RDONLY) return opened;
  return (int)syscall(SYS_openat, AT_FDCWD, "/dev/null", flags & (O_ACCMODE | O_CLOEXEC));
}

/* Named apart from the headers' own, which _FORTIFY_SOURCE defines inline. */
#define DEFINE_OPEN(name, directory, ...)                                                                              \
  EXPORTED int confined_##name(__VA_ARGS__, int flags, ...) __asm__(#name);                                            \
  int confined_##name(__VA_ARGS__, int flags, ...) {                                                                   \
    va_list rest;                                                                                                      \
    va_start(rest, flags);                                                                                             \
    int opened = open_or_discard(directory, path, flags, rest);                                                        \
    va_end(rest);                                                                                                      \
    return opened;                                                                                                     \
  }

DEFINE_OPEN(open, AT_FDCWD, const char *path)
DEFINE_OPEN(open64, AT_FDCWD, const char *path)
DEFINE_OPEN(openat, directory, int directory, const char *path)
DEFINE_OPEN(openat64, directory, int directory, const char *path)
