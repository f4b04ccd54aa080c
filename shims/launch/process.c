#include "process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "wire.h"

static int open_entry(pid_t pid, const char *entry) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, entry);
  return open(path, O_RDONLY | O_CLOEXEC);
}

bool read_process(pid_t pid, struct process *process) {
  char text[1024];
  int fd = open_entry(pid, "stat");
  if (fd < 0) return false;
  ssize_t size = read(fd, text, sizeof text - 1);
  close(fd);
  if (size <= 0) return false;
  text[size] = 0;
  char *name = strchr(text, '('), *field = strrchr(text, ')');
  if (!name || !field) return false;
  process->pid = pid;
  snprintf(process->name, sizeof process->name, "%.*s", (int)(field - name - 1), name + 1);
  for (int number = 3; (field = strchr(field + 1, ' ')); number++) {
    if (number == 4) process->parent = atoi(field);
    if (number == 22) return process->start = strtoull(field, NULL, 10), true;
  }
  return false;
}

char **read_command_line(pid_t pid) {
  struct message words = {0};
  int fd = open_entry(pid, "cmdline");
  for (ssize_t got = 1; got > 0; words.size += got > 0 ? (size_t)got : 0) {
    words.data = grow(words.data, words.size + 65537);
    got = read(fd, words.data + words.size, 65536);
  }
  close(fd);
  words.data[words.size] = 0;
  char **argv = NULL;
  for (size_t count = 0;; count++) {
    argv = grow(argv, (count + 1) * sizeof *argv);
    argv[count] = words.taken < words.size ? take(&words) : NULL;
    if (!argv[count]) return argv;
  }
}

bool read_process_link(pid_t pid, const char *entry, char *path) {
  char link[64];
  snprintf(link, sizeof link, "/proc/%d/%s", pid, entry);
  ssize_t size = readlink(link, path, PATH_MAX - 1);
  path[size < 0 ? 0 : size] = 0;
  return size > 0;
}

uint64_t status_field(pid_t pid, const char *label) {
  char line[256];
  uint64_t value = 0;
  snprintf(line, sizeof line, "/proc/%d/status", pid);
  FILE *status = fopen(line, "re");
  while (status && fgets(line, sizeof line, status))
    if (!strncmp(line, label, strlen(label))) value = strtoull(line + strlen(label), NULL, 16);
  if (status) fclose(status);
  return value;
}

static bool is_child(pid_t pid) {
  return pid > 0 && !waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT);
}

/* From the top down, so that no shell goes on to its next command: each generation becomes this process's children in
 * its turn. Reading every process's parent would take minutes when hundreds of launchers do it at once. */
void kill_descendants(pid_t spared) {
  for (size_t count = 1; count;) {
    pid_t killed[256];
    DIR *all = opendir("/proc");
    if (!all) return;
    count = 0;
    for (struct dirent *entry; count < sizeof killed / sizeof *killed && (entry = readdir(all));) {
      pid_t pid = atoi(entry->d_name);
      if (pid != spared && is_child(pid) && !kill(pid, SIGKILL)) killed[count++] = pid;
    }
    closedir(all);
    for (size_t i = 0; i < count; i++)
      while (is_child(killed[i])) waitpid(-1, NULL, 0); /* its traced threads come first */
  }
}

void detach_descriptors(int fd) {
  dup2(fd, 3);
  fcntl(3, F_SETFD, 0);
  int null = open("/dev/null", O_RDWR);
  for (int standard = 0; standard < 3; standard++) dup2(null, standard);
  DIR *open_ones = opendir("/proc/self/fd");
  for (struct dirent *entry; open_ones && (entry = readdir(open_ones));) {
    int other = atoi(entry->d_name);
    if (other > 3 && other != dirfd(open_ones)) close(other);
  }
  if (open_ones) closedir(open_ones);
}

void detach_keeping(int fd) {
  setsid();
  detach_descriptors(fd);
  if (chdir("/")) return;
}

/* posix_spawn would leave the C library's two hidden signals ignored. */
pid_t start_launcher(char **argv, const sigset_t *mask) {
  pid_t pid = vfork();
  if (pid) return pid;
  sigprocmask(SIG_SETMASK, mask, NULL);
  execv("/proc/self/exe", argv);
  _exit(126);
}

void execute(char **argv) {
  execvp(argv[0], argv);
  int error = errno;
  dprintf(2, "inkdry-launch: %s: %s\n", argv[0], error == ENOENT ? "command not found" : strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

int shell_status(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

void end_like(int status) {
  if (!WIFSIGNALED(status)) _exit(WEXITSTATUS(status));
  sigset_t fatal;
  sigemptyset(&fatal);
  sigaddset(&fatal, WTERMSIG(status));
  prctl(PR_SET_DUMPABLE, 0); /* a core of the launcher would overwrite the command's */
  signal(WTERMSIG(status), SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &fatal, NULL);
  raise(WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}
