#include "build.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "../shared.h"
#include "notes.h"

static bool is_configuring(const struct process *process) {
  static const char *const other_modes[] = {"--build", "--install", "--workflow", "-E", "-P"};
  if (strcmp(process->name, "cmake") && strcmp(process->name, "ccmake") && strcmp(process->name, "cmake-gui"))
    return false;
  for (char **word = read_command_line(process->pid); *word; word++)
    for (size_t i = 0; i < sizeof other_modes / sizeof *other_modes; i++)
      if (!strcmp(*word, other_modes[i])) return false;
  return true;
}

/* Cuts a directory down to the nearest one at or above it that holds a file, if one does. */
static bool climb_to(char *directory, const char *name) {
  char path[PATH_MAX + 32];
  for (size_t size = strlen(directory); size > 1; size = (size_t)((char *)memrchr(directory, '/', size) - directory)) {
    snprintf(path, sizeof path, "%.*s/%s", (int)size, directory, name);
    if (!access(path, F_OK)) return directory[size] = 0, true;
  }
  return false;
}

/* Sockets live apart from the build directory, whose path may be too long for one, and whose disk may be full. */
static const char *private_directory(void) {
  static const char *const places[] = {"/dev/shm", "/tmp", "/var/tmp"};
  static char path[40];
  uid_t user = geteuid();
  for (size_t i = 0; !*path && i < sizeof places / sizeof *places; i++) {
    struct stat status;
    snprintf(path, sizeof path, "%s/inkdry-%u", places[i], user);
    bool exists = !lstat(path, &status) || (mkdir(path, 0700), !lstat(path, &status));
    if (!exists || status.st_uid != user || (status.st_mode & (S_IFMT | 0777)) != (S_IFDIR | 0700)) *path = 0;
  }
  return *path ? path : NULL;
}

static bool name_socket(struct build *build) {
  const char *place = private_directory(), *state = getenv("INKDRY_DIR");
  bool by_state = !build->worker && state && *state == '/';
  unsigned long long key = hash_text(by_state ? state : build->directory);
  if (!place) return false;
  snprintf(build->socket, sizeof build->socket, "%s/%d-%llu-%llx", place, build->top.pid, build->top.start, key);
  return true;
}

/* `inkdry cmake` leaves lines of NAME=VALUE in a build directory. The environment wins. */
static void load_settings(const char *directory) {
  char path[PATH_MAX + 32], *line = NULL;
  size_t size = 0;
  snprintf(path, sizeof path, "%s/CMakeFiles/inkdry-settings", directory);
  FILE *file = fopen(path, "re");
  if (!file) return;
  while (getline(&line, &size, file) > 0) {
    line[strcspn(line, "\r\n")] = 0;
    char *equals = strchr(line, '=');
    if (equals && starts_with(line, "INKDRY_")) *equals = 0, setenv(line, equals + 1, 0);
  }
  free(line);
  fclose(file);
}

/* Starts from the place where a process runs. Returns whether that is in a configured build directory. */
static bool locate(struct build *build, pid_t pid) {
  if (!read_process_link(pid, "cwd", build->directory)) strcpy(build->directory, "/");
  if (!climb_to(build->directory, "CMakeCache.txt")) return climb_to(build->directory, "build.ninja");
  load_settings(build->directory);
  return true;
}

/* A makefile that only calls the build of a configured directory is no part of that build. */
static bool extend_to(struct build *build, const struct process *tool, bool configured) {
  char cwd[PATH_MAX];
  if (!read_process_link(tool->pid, "cwd", cwd) || (configured && !lies_under(cwd, build->directory))) return false;
  if (!configured) strcpy(build->directory, cwd);
  build->top = *tool;
  return true;
}

void find_build(struct build *build) {
  struct process process;
  bool configured = false, extends = true;
  const char *run = getenv("INKDRY_RUN"); /* begins with the pid of `inkdry run`, above which nothing counts */
  pid_t child = getpid(), limit = run ? atoi(run) : 0;
  for (pid_t pid = getppid(); pid > 0 && pid != limit && read_process(pid, &process);
       child = pid, pid = process.parent) {
    if ((build->configuring = is_configuring(&process))) return;
    if (!extends || !is_build_tool(process.name)) continue;
    if (!build->job) build->job = child, build->nearest = process, configured = locate(build, pid);
    extends = extend_to(build, &process, configured);
    /* An earlier launcher has looked further up, and found that this is the top. */
    if (extends && name_socket(build) && !access(build->socket, F_OK)) return;
  }
  if (!build->job) locate(build, getpid());
}

void be_worker(struct build *build, const char *way, const char *place) {
  build->worker = way;
  snprintf(build->directory, sizeof build->directory, "%s", place);
}

static int open_socket(const char *path, struct sockaddr_un *address) {
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  snprintf(address->sun_path, sizeof address->sun_path, "%s", path);
  return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

int connect_to(const char *path) {
  struct sockaddr_un address;
  struct ucred peer;
  socklen_t size = sizeof peer;
  int fd = open_socket(path, &address);
  if (fd < 0) return -1;
  if (!connect(fd, (struct sockaddr *)&address, sizeof address) &&
      !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid())
    return fd;
  close(fd);
  return -1;
}

static _Noreturn void become_coordinator(const struct build *build, int listener) {
  char program[PATH_MAX], top[16];
  if (!find_beside((const char *)getauxval(AT_EXECFN), "inkdry-coordinator", program)) _exit(127);
  snprintf(top, sizeof top, "%d", build->top.pid);
  detach_keeping(listener);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  char **kept = environ; /* the build's own Python and preloads are not the coordinator's */
  for (char **entry = environ; *entry; entry++)
    if (!starts_with(*entry, "PYTHON") && !starts_with(*entry, PRELOAD)) *kept++ = *entry;
  *kept = NULL;
  execl(program, program, build->socket, build->directory, build->worker ? build->worker : top, (char *)NULL);
  _exit(127);
}

static void spawn_coordinator(const struct build *build, int socket) {
  pid_t middle = fork();
  if (!middle && fork()) _exit(0);
  if (!middle) become_coordinator(build, socket);
  if (middle > 0) waitpid(middle, NULL, 0);
}

/* A remote action may be alone in a sandbox, so it has a coordinator of its own, which needs no address. */
static int start_private_coordinator(const struct build *build) {
  int pair[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)) return -1;
  spawn_coordinator(build, pair[1]);
  close(pair[1]);
  return pair[0];
}

/* The launcher listens before Python has started, so that everyone else can queue at once. */
static int start_coordinator(const struct build *build) {
  struct sockaddr_un address;
  int listener = open_socket(build->socket, &address), fd = -1;
  unlink(build->socket);
  if (!bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, 4096)) {
    fd = connect_to(build->socket);
    spawn_coordinator(build, listener);
  }
  close(listener);
  return fd;
}

int reach_coordinator(struct build *build) {
  if (build->worker && !strcmp(build->worker, "remote")) return start_private_coordinator(build);
  if (!name_socket(build)) return -1;
  int fd = connect_to(build->socket);
  if (fd >= 0) return fd;
  int directory = open(private_directory(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (!flock(directory, LOCK_EX)) {
    fd = connect_to(build->socket);
    if (fd < 0) fd = start_coordinator(build);
    flock(directory, LOCK_UN);
  }
  close(directory);
  return fd;
}

static bool guard_is(const char *mode) {
  const char *guard = getenv("INKDRY_GUARD");
  return guard && !strcmp(guard, mode);
}

bool guard_is_strict(void) { return guard_is("refuse"); }
bool guard_only_reports(void) { return guard_is("report"); }

void warn_unchecked(const char *socket, const char *reason) {
  if (guard_is_strict()) {
    dprintf(2, "inkdry: refused: %s, and INKDRY_GUARD=refuse runs nothing unchecked\n", reason);
    return;
  }
  char marker[SOCKET_PATH + 16];
  snprintf(marker, sizeof marker, "%s.warned", socket);
  bool in_a_build = atoi(base_name(socket)) > 0;
  if (in_a_build && mknod(marker, S_IFREG | 0600, 0) && errno == EEXIST) return;
  dprintf(2, "inkdry: warning: %s, so commands run unchecked; see `inkdry doctor`\n", reason);
}
