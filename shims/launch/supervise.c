#include "supervise.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "../shared.h"
#include "adopt.h"
#include "build.h"
#include "caller.h"
#include "calls.h"
#include "child.h"
#include "early.h"
#include "filter.h"
#include "inject.h"
#include "signals.h"
#include "tracer.h"
#include "wire.h"

enum { HEARTBEAT_MS = 400, GRACE_MS = 2000 };

struct held {
  struct held *next;
  long long number;
  struct seccomp_notif call;
  struct attempt attempt;
};

static const struct orders *orders;
static char ticket[TICKET_SIZE];
static int coordinator, listener = -1;
static struct child child;
static int status = -1;
static bool started, refused;
static bool is_blind; /* it waits for what its command line names, as its calls cannot be watched */
static long long adoptions;
static struct held *holds;
/* A signal that interrupted the build during a hold. If the command stays held, it cannot act on that, and is ended:
 * failing its call instead would let it take a file for missing. */
static int unheeded;

static bool was_cut_short(void) { return refused || was_interrupted(); }

static void end_action(void) {
  if (started) child_pid();
  kill_descendants(runner_pid());
  refused = true;
  status = W_EXITCODE(EXIT_REFUSED, 0);
}

/* With no coordinator, nothing will tell when a file is finished. */
static void refuse_alone(const char *path) {
  dprintf(2, "inkdry: refused: the coordinator was lost, and %s may be unfinished; build again\n", path);
  end_action();
}

static void keep(const struct held *call, long long number) {
  struct held *held = memcpy(grow(NULL, sizeof *held), call, sizeof *held);
  held->number = number;
  held->next = holds;
  holds = held;
}

static void report_blindness(const char *what, int error) {
  char reason[200];
  struct message blind = {.type = 'B'};
  snprintf(reason, sizeof reason, "%s (%s)", what, strerror(error));
  put(&blind, reason);
  is_blind = send_message(coordinator, &blind);
}

/* Returns whether the call can go on although there is nobody to ask. */
static bool settle_alone(struct attempt *attempt) {
  const char *path = attempt->place.path;
  bool is_wet = attempt->question == ASK_BUSY || (strchr("rxp", attempt->question) && may_be_wet(path));
  if (is_wet && !is_own(path) && !guard_only_reports()) return refuse_alone(path), false;
  grant(attempt, attempt->question, path);
  return true;
}

static bool runs_outside(const struct held *call) {
  if (call->call.data.nr != SYS_execve || !is_unconfined(call->attempt.pid)) return false;
  return divert_exec(listener, &call->call, call->attempt.place.path);
}

static void attempt_call(struct held *call) {
  static long long questions;
  struct attempt *attempt = &call->attempt;
  attempt->unguarded |= orders->is_wrapper;
  enum verdict verdict = try_call(&call->call.data, attempt);
  for (; verdict == ASK && coordinator < 0; verdict = try_call(&call->call.data, attempt))
    if (!settle_alone(attempt)) return;
  if (verdict == UNREADABLE) report_blindness("this system hides a command's memory", errno);
  if (is_blind) {
    attempt->question = 0;
    keep(call, 0);
  } else if (verdict == ASK) {
    struct message question = {.type = 'A'};
    keep(call, ++questions);
    put_number(&question, questions);
    put(&question, (char[]){attempt->question, 0});
    put(&question, attempt->place.path);
    send_message(coordinator, &question); /* a failure shows as the end of the socket */
  } else if (verdict == PRIVILEGED ? !runs_outside(call)
                                   : verdict != WANTS_TO_TRACE || !make_way_for_tracer(listener, &call->call)) {
    answer(listener, call->call.id, verdict == ABSENT ? -ENOENT : verdict == UNSUPPORTED ? -ENOSYS : LET_THROUGH);
  }
}

static struct held *take_held(long long number) {
  for (struct held **link = &holds, *held; (held = *link); link = &held->next)
    if (held->number == number) return *link = held->next, held;
  return NULL;
}

/* Number 0 is the command's start, and whatever else has waited because it cannot be watched. */
static void release(long long number) {
  if (!number) is_blind = false;
  if (!number && !started && !refused) started = true, start_child(&child), child_pid(), watch_group();
  for (struct held *held; (held = take_held(number)); free(held)) {
    if (number) grant(&held->attempt, held->attempt.question, held->attempt.place.path);
    if (status < 0 || !was_cut_short()) attempt_call(held);
  }
  if (!holds) unheeded = 0;
}

static void abandon(struct held *held, int result) {
  struct message withdrawal = {.type = 'W'};
  answer(listener, held->call.id, result);
  put_number(&withdrawal, held->number);
  send_message(coordinator, &withdrawal);
  free(held);
}

/* A held thread cannot run a signal handler. One that is sure to take a signal is let go, and then calls again. */
static void interrupt_holds(int signal) {
  if (holds) unheeded = signal;
  for (struct held *held = holds, *next; held; held = next) {
    pid_t thread = held->attempt.pid;
    uint64_t pending = status_field(thread, "SigPnd:") | status_field(thread, "ShdPnd:");
    next = held->next;
    if (held->number && pending & ~status_field(thread, "SigBlk:") && status_field(thread, "Threads:") == 1)
      abandon(take_held(held->number), RESTART);
  }
}

static void end_if_still_held(void) {
  for (struct held *held = holds; held && status < 0; held = held->next)
    if (is_waiting(listener, held->call.id)) end_action(), status = W_EXITCODE(0, unheeded);
  unheeded = 0;
}

static void lose_coordinator(void) {
  close(coordinator);
  coordinator = -1;
  if (status < 0 && (holds || is_blind) && !guard_only_reports())
    refuse_alone(holds && holds->number ? holds->attempt.place.path : "an input");
  warn_unchecked(orders->socket, "the coordinator was lost");
  if (guard_is_strict()) end_action();
  release(0);
  while (holds) release(holds->number);
}

/* Returns whether the coordinator has more to say. */
static bool hear_coordinator(void) {
  struct message message;
  if (!receive_message(coordinator, &message)) return lose_coordinator(), false;
  if (message.type == 'G') release(take_number(&message));
  if (message.type == 'H' && message.fd_count) start_runner(message.fds[0], &child.mask);
  if (message.type == 'X') end_action();
  if (message.type == 'X' || message.type == 'P') dprintf(2, "%s\n", take(&message));
  free(message.data);
  return message.type != 'D';
}

static void note_wildcard(pid_t pid, uint64_t address) {
  char pattern[PATH_MAX];
  if (read_text(pid, address, pattern, sizeof pattern)) note(NOTE_WILDCARD, pattern, NULL);
}

static bool answer_knock(const struct seccomp_notif *call) {
  int what = (int)call->data.args[0], result = 0;
  pid_t pid = (pid_t)call->pid;
  if (call->data.nr != SYS_openat) return false;
  if (what == KNOCK_TICKET) write_memory(pid, call->data.args[1], ticket, sizeof ticket);
  else if (what == KNOCK_TOOL) build_tool_answered(pid);
  else if (what == KNOCK_ADOPT) result = offer_adoption(listener, call->id, pid);
  else if (what == KNOCK_WILDCARD) note_wildcard(pid, call->data.args[1]);
  else return false;
  adoptions += what == KNOCK_TOOL || (what == KNOCK_ADOPT && call->data.args[1]);
  answer(listener, call->id, result);
  return true;
}

static void serve_call(void) {
  static struct held call;
  memset(&call.call, 0, sizeof call.call);
  if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call.call) || answer_knock(&call.call)) return;
  if (serve_injection(listener, &call.call, orders->notes, orders->table)) return;
  call.attempt.pid = (pid_t)call.call.pid;
  call.attempt.grant_count = 0;
  call.attempt.unguarded = false;
  attempt_call(&call);
}

static _Noreturn void give_up(void) {
  warn_unchecked(orders->socket, "the launcher is out of memory, processes or descriptors");
  if (guard_is_strict()) _exit(EXIT_REFUSED);
  send_message(coordinator, &(struct message){.type = 'U'});
  stop_watching_group();
  signal(SIGCHLD, child.on_child);
  sigprocmask(SIG_SETMASK, &child.mask, NULL);
  if (orders->is_step) mark_step();
  execute(orders->argv);
}

static void take_signal(int signals) {
  pid_t command = started ? child_pid() : 0;
  if (command < 0) give_up();
  int interruption = pass_signal_on(signals, command, runner_pid()), ending;
  if (interruption) {
    interrupt_holds(interruption);
    if (!started) status = W_EXITCODE(0, interruption);
  }
  for (pid_t pid; (pid = waitpid(-1, &ending, WNOHANG)) > 0;) {
    if (WIFSTOPPED(ending)) resume_traced(pid, ending);
    else if (pid == command) status = ending;
    else forget_runner(pid);
  }
}

/* Returns the descriptor that delivers signals. */
static int start_command(void) {
  child = (struct child){orders->argv, orders->fixed_addresses, orders->is_step, .on_child = signal(SIGCHLD, SIG_DFL)};
  int signals = catch_signals(&child.mask);
  bool is_compile = !strcmp(orders->kind, "compile");
  if (signals < 0 || !map_notes(orders->notes) || !map_table(orders->table) || !prepare_child(is_compile)) give_up();
  if (!strcmp(orders->kind, "custom")) guard_writes_everywhere(getenv("TMPDIR"));
  for (char **output = orders->outputs; *output; output++) own(*output, MAY_READ);
  for (char **file = orders->granted; *file; file++) own(*file, MAY_REMOVE);
  prctl(PR_SET_CHILD_SUBREAPER, 1); /* orphans stay readable under Yama, and within reach of a refusal */
  if (*ticket) setenv("INKDRY_ACTION", ticket, 1);
  if ((listener = await_listener()) < 0) {
    report_blindness("this system gives no seccomp listener", errno);
    return signals;
  }
  prefer_quick_wakeups(listener);
  release(0);
  return signals;
}

static bool has_live_question(void) {
  for (const struct held *held = holds; held; held = held->next)
    if (held->number && is_waiting(listener, held->call.id)) return true;
  return false;
}

/* A child that outlives the command, such as a compiler under sccache's server, may have just asked. Most questions are
 * granted at once. A file that is being kept from it is not waited for, and its call fails. */
static void settle_last_questions(void) {
  struct pollfd answers = {coordinator, POLLIN, 0};
  while (coordinator >= 0 && !was_cut_short() && has_live_question() && poll(&answers, 1, GRACE_MS) > 0)
    hear_coordinator();
  while (holds) abandon(take_held(holds->number), -EINTR);
}

/* Once nobody listens, every trapped call of a child that outlived the command would fail with ENOSYS. */
static void serve_survivors(void) {
  struct pollfd calls = {listener, POLLIN, 0};
  if (listener < 0 || waitpid(-1, NULL, WNOHANG) < 0 || fork()) return;
  detach_keeping(listener);
  for (calls.fd = 3; poll(&calls, 1, -1) < 0 || calls.revents == POLLIN;) {
    struct seccomp_notif call = {0};
    if (ioctl(calls.fd, SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
    /* A loader that has been told of the interpose library must still get it. Without the notes, it does nothing. */
    if (!serve_injection(calls.fd, &call, -1, -1)) answer(calls.fd, call.id, LET_THROUGH);
  }
  _exit(0);
}

static void report_end(void) {
  struct message end = {.type = 'E'};
  put_number(&end, shell_status(status));
  put(&end, unwatched_reason());
  put_number(&end, adoptions);
  send_message(coordinator, &end);
  stop_watching_group();
  unmap_shared(); /* while the coordinator thinks, instead of afterwards */
  close(orders->notes);
  close(listener);
  while (coordinator >= 0 && hear_coordinator()) continue;
  if (coordinator >= 0) return;
  int journal = open(orders->journal, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (journal >= 0) dprintf(journal, "\n[\"%s\",\"%s\"]\n", status ? "failing" : "dry", orders->token);
}

int supervise(const struct orders *given) {
  orders = given;
  coordinator = orders->coordinator;
  if (!orders->is_wrapper) snprintf(ticket, sizeof ticket, "%s:%s", orders->token, orders->socket);
  int signals = start_command();

  for (int calls = listener; status < 0;) {
    struct pollfd ready[] = {
        {calls, POLLIN, 0}, {coordinator, POLLIN, 0}, {signals, POLLIN, 0}, {orders->proxy, POLLIN, 0}};
    int count = poll(ready, 4, coordinator < 0 ? HEARTBEAT_MS : unheeded ? GRACE_MS : -1);
    if (count < 0) continue;
    if (!count && unheeded) end_if_still_held();
    if (coordinator < 0) utimensat(AT_FDCWD, orders->journal, NULL, 0);
    if (ready[0].revents & POLLIN) serve_call();
    else if (ready[0].revents) calls = -1;
    if (ready[1].revents) hear_coordinator();
    if (ready[2].revents && !refused) take_signal(signals);
    if (ready[3].revents) end_action(), status = SIGKILL; /* the proxy only ever speaks by dying */
  }
  settle_last_questions();
  serve_survivors();
  report_end();
  return status;
}
