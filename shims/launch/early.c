#include "early.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"
#include "signals.h"
#include "wire.h"

static pid_t runner;

void start_runner(int socket, const sigset_t *mask) {
  char number[16];
  snprintf(number, sizeof number, "%d", socket);
  fcntl(socket, F_SETFD, 0);
  runner = start_launcher((char *[]){"inkdry-launch", "--early", number, NULL}, mask);
  close(socket); /* if there is no runner, the coordinator sees the socket end */
}

pid_t runner_pid(void) { return runner > 0 ? runner : 0; }

void forget_runner(pid_t reaped) {
  if (reaped == runner) runner = 0;
}

/* Gives the rule the streams that Ninja would: no input, and one pipe for its text. Returns the pipe's other end. */
static int capture_streams(void) {
  int text[2], null = open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (null < 0 || pipe2(text, O_CLOEXEC)) _exit(1);
  dup2(null, 0), dup2(text[1], 1), dup2(text[1], 2);
  close(null), close(text[1]);
  return text[0];
}

/* Returns whether there may be more. */
static bool pass_text(int text, int socket) {
  struct message message = {.type = 'O', .data = grow(NULL, 1 << 16)};
  ssize_t size = read(text, message.data, (1 << 16) - 1);
  if (size <= 0) return free(message.data), false;
  message.data[size] = 0;
  message.size = (size_t)size + 1;
  send_message(socket, &message);
  return true;
}

static int run_command(char **argv, int signals, const sigset_t *mask, int text, int socket) {
  pid_t command = start_launcher(argv, mask);
  if (command < 0) return W_EXITCODE(126, 0);
  watch_group();
  for (int status;;) {
    struct pollfd ready[] = {{signals, POLLIN, 0}, {text, POLLIN, 0}};
    if (poll(ready, 2, -1) < 0) continue;
    if (ready[1].revents) pass_text(text, socket);
    if (ready[0].revents) pass_signal_on(signals, command, 0);
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
      if (pid == command) return status;
  }
}

void be_runner(int socket) {
  struct message recipe, end = {.type = 'E'};
  sigset_t mask;
  prctl(PR_SET_NAME, "inkdry-launch");
  prctl(PR_SET_CHILD_SUBREAPER, 1); /* a refusal of the reader kills whatever falls to its launcher */
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  signal(SIGCHLD, SIG_DFL);
  if (!receive_message(socket, &recipe) || chdir(take(&recipe))) _exit(1);
  char streams = *take(&recipe);
  int text = streams == 'c' ? capture_streams() : -1, signals = catch_signals(&mask), status = 0;
  if (streams == 'e') dup2(2, 1);
  environ = take_list(&recipe);

  for (long long left = take_number(&recipe); left && !status; left--) {
    bool is_tolerant = take_number(&recipe);
    status = run_command(take_list(&recipe), signals, &mask, text, socket);
    if (is_tolerant && !was_interrupted()) status = 0;
  }
  close(1), close(2);
  while (text >= 0 && pass_text(text, socket)) continue;
  put_number(&end, shell_status(status));
  send_message(socket, &end);
  stop_watching_group();
  _exit(0);
}
