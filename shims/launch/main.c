/* inkdry-launch: runs one build command under inkdry's guard.
 *
 * It is mechanism only. What the command means, whom it waits for and what the log says are the coordinator's. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "../shared.h"
#include "build.h"
#include "child.h"
#include "early.h"
#include "filter.h"
#include "hand_over.h"
#include "notes.h"
#include "supervise.h"
#include "wire.h"

static const char usage[] = "usage: inkdry-launch COMMAND [ARGUMENT...]\n"
                            "\n"
                            "Runs one build command, keeps it away from unfinished files, and records it.\n"
                            "Example: cmake -B build -DCMAKE_CXX_COMPILER_LAUNCHER=inkdry-launch\n"
                            "\n"
                            "Before the command, on a worker of a distributed build:\n"
                            "  --log FILE        as a remote action, which leaves its whole log in FILE\n"
                            "  --roots ROOTS     after --log: INKDRY_ROOTS, which here may be relative\n"
                            "  --node DIR        as a job of the node that `inkdry node DIR` has set up\n"
                            "\n"
                            "  INKDRY_GUARD      wait (default), refuse or report\n"
                            "  INKDRY_NORMALIZE  default, paths,env (reproducible), paths, env or none\n"
                            "  INKDRY_DIR        where logs and state go (default: <build>/.inkdry)\n"
                            "  INKDRY_DISABLE=1  run the command untouched\n";

struct request {
  const char *way;    /* "plain", or the option that inkdry's own parts gave */
  const char *target; /* make's $@, a node's directory or a remote action's log */
  char **argv;
};

static _Noreturn void misuse(const char *problem, const char *word) {
  dprintf(2, "inkdry-launch: %s%s; see `inkdry-launch --help`\n", problem, word);
  exit(EXIT_USAGE);
}

/* The step script's shell is run again from its start. A script's relative path is from before its first `cd`. */
static char **calling_shell(const char *previous_directory) {
  char **argv = read_command_line(getppid());
  if (!argv[0] || !argv[1]) misuse("--step is only for the step script", "");
  if (!strchr("-/", *argv[1]) && access(argv[1], R_OK) && !chdir(previous_directory))
    setenv("PWD", previous_directory, 1);
  return argv;
}

static char **after_roots(char **words) {
  if (*words && !strcmp(*words, "--roots") && words[1]) setenv("INKDRY_ROOTS", words[1], 1), words += 2;
  if (*words && !strcmp(*words, "--")) return words + 1;
  if (*words && **words == '-') misuse("unknown option ", *words);
  return words;
}

static struct request parse(char **words) {
  const char *option = *words ? *words : "";
  struct request request = {"plain", "", words};
  if (!strcmp(option, "--help") || !strcmp(option, "-h")) exit(fputs(usage, stdout) < 0);
  if (!strcmp(option, "--version")) exit(puts("inkdry-launch " INKDRY_VERSION) < 0);
  if (!strcmp(option, "--adopt")) adopt(3);
  if (!strcmp(option, "--early") && words[1]) be_runner(atoi(words[1]));
  if (!strcmp(option, "--outside") && words[1]) run_outside(words[1], words + 2);
  if (!strcmp(option, "--aside") && words[1] && words[2]) execute(words + 2);
  if (!strcmp(option, "--probe")) _exit(install_filter(false) < 0 && dprintf(1, "%m\n"));

  if (!strcmp(option, "--")) request.argv++;
  else if (!strcmp(option, "--wrapper")) request = (struct request){"wrapper", "", words + 1};
  else if (!strcmp(option, "--job") && words[1]) request = (struct request){"job", words[1], words + 2};
  else if (!strcmp(option, "--step") && words[1]) request = (struct request){"step", "", calling_shell(words[1])};
  else if (!strcmp(option, "--node") && words[1]) request = (struct request){"node", words[1], words + 2};
  else if (!strcmp(option, "--log") && words[1]) request = (struct request){"remote", words[1], after_roots(words + 2)};
  else if (*option == '-') misuse("unknown option ", option);
  if (!*request.argv) misuse("no command given", "");
  return request;
}

static bool is_way(const struct request *request, const char *way) { return !strcmp(request->way, way); }

static _Noreturn void run_untouched(const struct request *request, char **argv) {
  if (is_way(request, "step")) mark_step();
  execute(argv);
}

static bool is_disabled(void) {
  const char *value = getenv("INKDRY_DISABLE");
  if (!value || !*value || !strcmp(value, "0")) return false;
  if (strcmp(value, "1")) misuse("INKDRY_DISABLE must be 0 or 1, not ", value);
  return true;
}

/* A closed standard stream stays closed for the command, but none of the launcher's own descriptors takes its place. */
static void reserve_standard_streams(void) {
  for (int fd = 0; fd < 3; fd++)
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
}

static bool announce(const struct request *request, const struct build *build, const char *parent, int coordinator,
                     int notes) {
  char cwd[PATH_MAX];
  mode_t creation = umask(0);
  umask(creation);
  struct message start = {.type = 'S', .fds = {notes}, .fd_count = 1};
  put(&start, request->way);
  put(&start, request->target);
  put(&start, parent);
  put(&start, getcwd(cwd, sizeof cwd) ? cwd : "/");
  put_number(&start, creation);
  put_number(&start, getpid());
  put_number(&start, build->job);
  put_number(&start, build->nearest.pid);
  put_number(&start, (long long)build->nearest.start);
  put_list(&start, request->argv);
  put_list(&start, environ);
  return send_message(coordinator, &start);
}

/* Waits for the order to run the command. It may be held at its start, refused, or answered from an early run. */
static bool hear_orders(int coordinator, struct message *reply) {
  while (receive_message(coordinator, reply)) {
    if (reply->type == 'R' || reply->type == 'U') return true;
    if (reply->type == 'H' && reply->fd_count) start_runner(reply->fds[0], NULL);
    if (reply->type == 'O') fwrite(reply->data, 1, reply->size - 1, stdout), fflush(stdout);
    if (reply->type == 'P' || reply->type == 'X') dprintf(2, "%s\n", take(reply));
    if (reply->type == 'X' || reply->type == 'D') exit((int)take_number(reply));
    free(reply->data);
  }
  return false;
}

/* Inside another action, the coordinator is that action's. A ticket is `TOKEN:SOCKET`. */
static int join(struct build *build, char *ticket) {
  char *colon = strchr(ticket, ':');
  int fd = colon && !build->worker ? connect_to(colon + 1) : -1;
  if (fd < 0) return *ticket = 0, reach_coordinator(build);
  *colon = 0;
  snprintf(build->socket, sizeof build->socket, "%s", colon + 1);
  return fd;
}

/* A guess at what the coordinator will say, so that the right filter is ready by then. */
static bool looks_like_compile(char **argv) {
  size_t size = strlen(*argv);
  bool is_shell = size > 1 && !strcmp(*argv + size - 2, "sh");
  while (*++argv)
    if (is_shell ? strstr(*argv, " -c ") != NULL : !strcmp(*argv, "-c")) return true;
  return false;
}

static char **take_command(struct message *reply) {
  char **argv = take_list(reply);
  for (char **change = take_list(reply); *change; change++) putenv(*change); /* a name alone is removed */
  return argv;
}

int main(int argc, char **argv) {
  struct request request = parse(argv + (argc > 0));
  char *wildcards = getenv(WILDCARDS);
  unsetenv(WILDCARDS);
  if (is_disabled()) run_untouched(&request, request.argv);
  static struct build build;
  if (is_way(&request, "node") || is_way(&request, "remote")) be_worker(&build, request.way, request.target);
  else find_build(&build);
  char ticket[TICKET_SIZE] = "";
  if (getenv(EARLY_TICKET)) { /* the build tool's job above is the reader's */
    snprintf(ticket, sizeof ticket, "%s", getenv(EARLY_TICKET));
    unsetenv(EARLY_TICKET);
    request.way = "early";
    build.job = getpid();
  }
  if (build.configuring) run_untouched(&request, request.argv);

  reserve_standard_streams();
  char outer[TICKET_SIZE] = "";
  bool filtered = !knock(KNOCK_TICKET, outer);
  const char *inherited = *outer || !getenv("INKDRY_ACTION") ? outer : getenv("INKDRY_ACTION");
  if (!*ticket) snprintf(ticket, sizeof ticket, "%s", inherited);

  struct orders orders = {.notes = -1, .coordinator = -1, .proxy = -1};
  struct message reply;
  /* The second try is for a coordinator that was just ending. */
  for (int tries = 0; tries < 2 && orders.coordinator < 0; tries++) {
    int fd = join(&build, ticket);
    if (orders.notes < 0) orders.notes = create_notes();
    bool announced = fd >= 0 && orders.notes >= 0 && announce(&request, &build, ticket, fd, orders.notes);
    if (announced && !filtered) { /* while the coordinator thinks */
      prepare_child(looks_like_compile(request.argv));
      map_notes(orders.notes);
    }
    if (announced && hear_orders(fd, &reply)) orders.coordinator = fd;
    else if (fd >= 0) close(fd);
  }
  if (orders.coordinator < 0) {
    warn_unchecked(build.socket, "the coordinator could not be reached");
    if (guard_is_strict()) return EXIT_REFUSED;
    run_untouched(&request, request.argv);
  }

  orders.argv = take_command(&reply);
  if (reply.type == 'U') run_untouched(&request, orders.argv);
  orders.token = take(&reply);
  orders.journal = take(&reply);
  orders.fixed_addresses = take_number(&reply);
  orders.kind = take(&reply);
  orders.outputs = take_list(&reply);
  orders.granted = take_list(&reply);
  orders.socket = build.socket;
  orders.table = reply.fd_count ? reply.fds[0] : -1;
  orders.is_step = is_way(&request, "step");
  orders.is_wrapper = is_way(&request, "wrapper");
  for (char *pattern; wildcards && map_notes(orders.notes) && (pattern = strsep(&wildcards, "\n"));)
    if (*pattern) note(NOTE_WILDCARD, pattern, NULL);
  if (filtered) hand_over(&orders);
  end_like(supervise(&orders));
}
