#include "signals.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"

static pid_t launcher, witness;
static uint64_t sent_to_group; /* seen by an earlier witness, and not yet taken by the launcher */
static bool interrupted;

void swap_disposition(int number, const struct disposition *wanted, struct disposition *before) {
  syscall(SYS_rt_sigaction, number, wanted, before, sizeof wanted->mask);
}

int catch_signals(sigset_t *before) {
  static const int job_control[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};
  sigset_t caught;
  sigfillset(&caught);
  for (size_t i = 0; i < sizeof job_control / sizeof *job_control; i++) sigdelset(&caught, job_control[i]);
  sigprocmask(SIG_BLOCK, &caught, before);
  return signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* It shares the launcher's memory and descriptors, which makes it cheap, and must touch neither. */
__attribute__((no_sanitize("address"))) static int be_witness(void *unused) {
  (void)unused;
  syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  while (getppid() == launcher) syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
  return 0;
}

void watch_group(void) {
  static _Alignas(16) char stack[16 << 10];
  stop_watching_group();
  launcher = getpid();
  /* With no exit signal, it is no child as far as a plain wait is concerned. */
  witness = clone(be_witness, stack + sizeof stack, CLONE_VM | CLONE_FILES | CLONE_FS, NULL);
}

void stop_watching_group(void) {
  if (witness > 0 && !kill(witness, SIGKILL)) waitpid(witness, NULL, __WCLONE);
  witness = 0;
}

static bool was_sent_to_group(int number) {
  uint64_t bit = 1ULL << (number - 1), pending = witness > 0 ? status_field(witness, "ShdPnd:") : 0;
  if (pending & bit) {
    sent_to_group |= pending;
    watch_group(); /* nothing else clears what is pending there */
  }
  bool was = sent_to_group & bit;
  sent_to_group &= ~bit;
  return was;
}

/* Plainly the command would have led the group that its launcher leads, and could not have left it. */
static bool has_left_own_group(pid_t command) { return getpgrp() == getpid() && getpgid(command) != getpid(); }

int pass_signal_on(int signals, pid_t command, pid_t runner) {
  struct signalfd_siginfo info;
  struct sigaction inherited;
  if (read(signals, &info, sizeof info) != sizeof info) return 0;
  int number = (int)info.ssi_signo;
  bool is_from_outside = info.ssi_code == SI_KERNEL || (info.ssi_code <= 0 && (pid_t)info.ssi_pid != getpid());
  if (!is_from_outside || number == SIGURG) return 0; /* SIGURG comes from the launcher's own leases */
  bool to_group = was_sent_to_group(number);
  if (command && (!to_group || has_left_own_group(command))) kill(command, number);
  if (runner && !to_group) kill(runner, number);

  bool stops = number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
  if (!stops || sigaction(number, NULL, &inherited) || inherited.sa_handler == SIG_IGN) return 0;
  interrupted = true;
  return number;
}

bool was_interrupted(void) { return interrupted; }
