#include "hand_over.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "../shared.h"
#include "process.h"
#include "signals.h"
#include "supervise.h"
#include "wire.h"

enum { COORDINATOR, NOTES, TABLE, DIRECTORY, INHERITED }; /* the descriptors of a hand-over, in order */

static bool put_descriptors(struct message *message) {
  DIR *all = opendir("/proc/self/fd");
  if (!all) return false;
  bool fits = true;
  for (struct dirent *entry; fits && (entry = readdir(all));) {
    int fd = atoi(entry->d_name);
    if (*entry->d_name == '.' || fcntl(fd, F_GETFD)) continue;
    if ((fits = message->fd_count < MESSAGE_FDS)) message->fds[message->fd_count++] = fd;
    put_number(message, fd);
  }
  closedir(all);
  return fits;
}

static void put_attributes(struct message *message) {
  sigset_t mask;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  mode_t creation = umask(0);
  umask(creation);
  put_number(message, creation);
  put_number(message, personality(0xffffffff));
  for (int number = 1; number < NSIG; number++) {
    struct disposition now = {0};
    swap_disposition(number, NULL, &now);
    put_number(message, (now.handler == SIG_IGN) + 2 * (sigismember(&mask, number) == 1));
  }
}

static void take_attributes(struct message *message, pid_t proxy) {
  sigset_t mask;
  cpu_set_t processors;
  sigemptyset(&mask);
  umask((mode_t)take_number(message));
  personality((unsigned long)take_number(message));
  for (int number = 1; number < NSIG; number++) {
    long long state = take_number(message);
    struct disposition wanted = {.handler = state & 1 ? SIG_IGN : SIG_DFL};
    swap_disposition(number, &wanted, NULL);
    if (state & 2) sigaddset(&mask, number);
  }
  sigprocmask(SIG_SETMASK, &mask, NULL);
  for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++) {
    struct rlimit limit;
    if (!prlimit(proxy, resource, NULL, &limit)) setrlimit(resource, &limit);
  }
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)proxy));
  if (!sched_getaffinity(proxy, sizeof processors, &processors)) sched_setaffinity(0, sizeof processors, &processors);
  setpgid(0, getpgid(proxy));
}

static _Noreturn void stand_in(int socket, pid_t adopter) {
  sigset_t before;
  int signals = catch_signals(&before);
  watch_group();
  for (;;) {
    struct pollfd ready[] = {{socket, POLLIN, 0}, {signals, POLLIN, 0}};
    if (poll(ready, 2, -1) < 0) continue;
    if (ready[0].revents) break;
    pass_signal_on(signals, adopter, 0);
  }
  struct message end;
  stop_watching_group();
  end_like(receive_message(socket, &end) ? (int)take_number(&end) : SIGKILL);
}

void hand_over(const struct orders *orders) {
  int socket = (int)knock(KNOCK_ADOPT, orders->program ? NULL : "");
  if (socket < 0) return;
  int directory = open(".", O_PATH | O_CLOEXEC);
  struct message message = {.fds = {orders->coordinator, orders->notes, orders->table, directory},
                            .fd_count = INHERITED};
  put_number(&message, getpid());
  put_list(&message, orders->argv);
  put_list(&message, environ);
  put(&message, orders->token);
  put(&message, orders->socket);
  put(&message, orders->journal);
  put_number(&message, orders->fixed_addresses);
  put_number(&message, orders->is_step);
  put(&message, orders->kind);
  put_list(&message, orders->outputs);
  put_list(&message, orders->granted);
  put(&message, orders->program ? orders->program : "");
  bool accepted = put_descriptors(&message);
  put_attributes(&message);
  accepted = accepted && send_message(socket, &message) && receive_message(socket, &message);
  close(directory);
  if (!accepted) {
    close(socket);
    return;
  }
  close(orders->coordinator);
  stand_in(socket, (pid_t)take_number(&message));
}

void run_outside(const char *program, char **argv) {
  int none = open("/dev/null", O_RDONLY | O_CLOEXEC);
  hand_over(&(struct orders){argv, program, "", "", "", "", (char *[]){NULL}, (char *[]){NULL}, .coordinator = none,
                             .notes = none, .table = none});
  syscall(SYS_execveat, AT_FDCWD, program, argv, environ, 0); /* an execve would be sent here again */
  _exit(126);
}

static int run_unwatched(const struct orders *orders) {
  sigset_t mask;
  sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
  int signals = catch_signals(&mask), status = W_EXITCODE(126, 0);
  pid_t command = fork();
  if (!command) {
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    execv(orders->program, orders->argv);
    dprintf(2, "inkdry-launch: %s: %m\n", orders->program);
    _exit(126);
  }
  watch_group();
  for (int proxy = orders->proxy; command > 0 && !waitpid(command, &status, WNOHANG);) {
    struct pollfd ready[] = {{signals, POLLIN, 0}, {proxy, POLLIN, 0}};
    if (poll(ready, 2, -1) < 0) continue;
    if (ready[0].revents) pass_signal_on(signals, command, 0);
    if (ready[1].revents) kill(command, SIGKILL), proxy = -1;
  }
  stop_watching_group();
  return status;
}

/* Everything first moves above the highest number that the command expects, so that nothing is overwritten. */
static bool take_descriptors(struct message *message, int *socket) {
  int numbers[MESSAGE_FDS], above = 3;
  for (int i = INHERITED; i < message->fd_count; i++) {
    numbers[i] = (int)take_number(message);
    if (numbers[i] >= above) above = numbers[i] + 1;
  }
  for (int i = -1; i < message->fd_count; i++) {
    int *fd = i < 0 ? socket : &message->fds[i], moved = fcntl(*fd, F_DUPFD_CLOEXEC, above);
    if (moved < 0) return false;
    close(*fd);
    *fd = moved;
  }
  for (int standard = 0; standard < 3; standard++) fcntl(standard, F_SETFD, FD_CLOEXEC);
  for (int i = INHERITED; i < message->fd_count; i++) dup2(message->fds[i], numbers[i]), close(message->fds[i]);
  return !fchdir(message->fds[DIRECTORY]);
}

void adopt(int socket) {
  struct message message, reply = {0};
  struct orders orders = {0};
  prctl(PR_SET_NAME, "inkdry-launch");
  if (!receive_message(socket, &message) || message.fd_count < INHERITED) _exit(1);
  pid_t proxy = (pid_t)take_number(&message);
  orders.argv = take_list(&message);
  environ = take_list(&message);
  orders.token = take(&message);
  orders.socket = take(&message);
  orders.journal = take(&message);
  orders.fixed_addresses = take_number(&message);
  orders.is_step = take_number(&message);
  orders.kind = take(&message);
  orders.outputs = take_list(&message);
  orders.granted = take_list(&message);
  orders.program = take(&message);
  if (!take_descriptors(&message, &socket)) _exit(1);
  take_attributes(&message, proxy);
  orders.coordinator = message.fds[COORDINATOR];
  orders.notes = message.fds[NOTES];
  orders.table = message.fds[TABLE];
  orders.proxy = socket;

  put_number(&reply, getpid());
  if (!send_message(socket, &reply)) _exit(1);
  put_number(&reply, *orders.program ? run_unwatched(&orders) : supervise(&orders));
  send_message(socket, &reply);
  _exit(0);
}
