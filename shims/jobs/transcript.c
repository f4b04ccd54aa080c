/* An entry that cannot be written only leaves the second make to ask again. */
#include "transcript.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shell_pipe.h"

/* Enough for a counter or a stamp that the makefile rewrites. Larger files are mostly depfiles, and there are many. */
enum { LARGEST_FILE = 4096 };

/* The $(shell) whose output make is reading. */
static struct {
  pid_t pid;
  uint64_t key;
  FILE *stream;
  char *output;
  size_t size;
} shell;

static void note(uint64_t key, int status, void *bytes, size_t size) {
  static int transcript = -1;
  if (transcript < 0) transcript = memfd_create(TRANSCRIPT_NAME, MFD_CLOEXEC);
  struct entry entry = {key, status, (uint32_t)size};
  if (size == entry.size) (void)!writev(transcript, (struct iovec[]){{&entry, sizeof entry}, {bytes, size}}, 2);
}

bool transcript_expects_shell(void) { return is_shell_next; }

void transcript_shell(char *const *argv, pid_t pid) {
  if (!is_shell_next || pid <= 0) return;
  shell.pid = pid;
  shell.key = key_of(ASKED_SHELL, argv);
  shell.stream = open_memstream(&shell.output, &shell.size);
}

/* Make waits for the process next, so waiting here without reaping it delays nothing. */
static void end_shell(void) {
  siginfo_t end;
  int failed;
  do failed = waitid(P_PID, (id_t)shell.pid, &end, WEXITED | WNOWAIT);
  while (failed && errno == EINTR);
  if (!fclose(shell.stream) && !failed)
    note(shell.key, end.si_code == CLD_EXITED ? end.si_status << 8 : end.si_status, shell.output, shell.size);
  free(shell.output);
  shell.stream = NULL;
}

static ssize_t read_and_note(int descriptor, void *buffer, size_t size) {
  static __typeof__(read) *real;
  if (!real) real = dlsym(RTLD_NEXT, "read");
  ssize_t got = real(descriptor, buffer, size);
  if (!shell.stream || descriptor != last_pipe[0] || got < 0) return got;
  if (got) fwrite(buffer, 1, (size_t)got, shell.stream);
  else end_shell();
  return got;
}

/* Named apart from the headers' own, which _FORTIFY_SOURCE defines inline. */
EXPORTED ssize_t plain_read(int descriptor, void *buffer, size_t size) __asm__("read");
ssize_t plain_read(int descriptor, void *buffer, size_t size) { return read_and_note(descriptor, buffer, size); }

EXPORTED ssize_t __read_chk(int descriptor, void *buffer, size_t size, size_t room) {
  if (size > room) abort();
  return read_and_note(descriptor, buffer, size);
}

void transcript_file(const char *path, const char *mode, FILE *file) {
  if (!gmk_expand || *mode != 'r') return;
  int error = errno;
  char content[LARGEST_FILE];
  struct stat status;
  ssize_t size = -1;
  if (file && !fstat(fileno(file), &status) && S_ISREG(status.st_mode) && status.st_size < LARGEST_FILE)
    size = pread(fileno(file), content, sizeof content, 0);
  if (size >= 0 || (!file && error == ENOENT))
    note(key_of(ASKED_FILE, (char *[]){(char *)path, NULL}), file ? 0 : ENOENT, content, file ? (size_t)size : 0);
  errno = error;
}

void transcript_glob(const char *pattern, int result, const glob_t *found) {
  char *names;
  size_t size;
  FILE *stream = gmk_expand ? open_memstream(&names, &size) : NULL;
  if (!stream) return;
  for (size_t i = 0; !result && i < found->gl_pathc; i++)
    fwrite(found->gl_pathv[i], 1, strlen(found->gl_pathv[i]) + 1, stream);
  if (!fclose(stream)) note(key_of(ASKED_WILDCARD, (char *[]){(char *)pattern, NULL}), result, names, size);
  free(names);
}
