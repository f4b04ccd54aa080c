#include "child.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "../shared.h"
#include "filter.h"
#include "process.h"
#include "signals.h"

#define STEP "INKDRY_STEP="

/* Room for execvp to copy the longest list of arguments, and too little for a huge page, which takes long to clear. */
enum { STACK_SIZE = 2000 << 10 };
enum { SIGSETXID = 33 }; /* glibc takes it over for the first thread, though the command must inherit it as it was */

static sem_t filtered, ordered, born;
static int listener, filter_error;
static struct child child;
static pid_t launcher, pid;
static bool is_for_compile, is_discarded;
static pthread_t thread;
static char step[sizeof STEP + 16] = STEP;

static void await(sem_t *event) {
  while (sem_wait(event)) continue;
}

static void name_step(void) { snprintf(step, sizeof step, STEP "%d", getpid()); }

void mark_step(void) {
  name_step();
  putenv(step);
}

/* This shares the launcher's memory, but not its signal handling. */
static _Noreturn void become_command(void) {
  pid = getpid();
  sem_post(&born);
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != launcher) _exit(EXIT_REFUSED);
  if (child.is_step) name_step();
  if (child.fixed_addresses) personality((unsigned long)personality(0xffffffff) | ADDR_NO_RANDOMIZE);
  if (child.on_child == SIG_IGN) signal(SIGCHLD, SIG_IGN);
  sigprocmask(SIG_SETMASK, &child.mask, NULL);
  execute(child.argv);
}

static pid_t make_child(void) {
  pid_t made = vfork();
  if (!made) become_command();
  if (!pid) pid = made, sem_post(&born);
  if (made < 0) kill(launcher, SIGCHLD);
  return made;
}

/* The command is killed when the thread that made it ends, so the thread stays for as long as the command does. */
static void *be_parent(void *unused) {
  listener = install_filter(is_for_compile);
  filter_error = errno;
  sem_post(&filtered);
  if (listener < 0) return unused;
  await(&ordered);
  if (is_discarded) return unused;
  pid_t made = make_child();
  siginfo_t change = {0};
  while (made > 0 && waitid(P_PID, (id_t)made, &change, WEXITED | WNOWAIT) && errno == EINTR) continue;
  while (change.si_code == CLD_TRAPPED) pause(); /* it is being traced, and has only stopped */
  syscall(SYS_exit, 0);                          /* the C library's tidying up would only delay the launcher's end */
  return unused;
}

static void discard_filter(void) {
  is_discarded = true;
  sem_post(&ordered);
  pthread_join(thread, NULL);
  close(listener);
  is_discarded = false;
  launcher = 0;
}

bool prepare_child(bool for_compile) {
  if (launcher && is_for_compile != for_compile) discard_filter();
  if (launcher) return true;
  is_for_compile = for_compile;
  pthread_attr_t attributes;
  sigset_t all, before;
  sem_init(&filtered, 0, 0);
  sem_init(&ordered, 0, 0);
  sem_init(&born, 0, 0);
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  struct disposition hidden;
  swap_disposition(SIGSETXID, NULL, &hidden);
  if (!pthread_create(&thread, &attributes, be_parent, NULL)) launcher = getpid();
  swap_disposition(SIGSETXID, &hidden, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return launcher;
}

int await_listener(void) {
  await(&filtered);
  errno = filter_error;
  return listener;
}

void start_child(const struct child *given) {
  child = *given;
  if (child.is_step) putenv(step);
  if (listener < 0) make_child(); /* this thread has not given up its privileges for a filter */
  else sem_post(&ordered);
}

pid_t child_pid(void) {
  static bool is_known;
  if (!is_known) await(&born);
  is_known = true;
  return pid;
}
