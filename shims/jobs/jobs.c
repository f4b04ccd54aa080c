/* Preloaded into make and ninja, this puts the launcher in front of each job that they start.
 *
 * The tool's own idea of each command stays as it was, so nothing is rebuilt for it, and the project's SHELL is kept.
 * No other program inherits the library: one built with AddressSanitizer would abort. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "../incremental/remake.h"
#include "../shared.h"
#include "transcript.h"
#include "wildcards.h"

#define TARGET "INKDRY_TARGET"

/* GNU Make's interface for loaded objects. */
extern void gmk_eval(const char *text, const void *location) __attribute__((weak));

static char launcher[PATH_MAX];
static const char *library;
static pid_t tool;
static bool is_nested, knows_targets, promised;
static const char *promised_path;

__attribute__((constructor)) static void wake(void) {
  Dl_info self;
  if (!is_build_tool(program_invocation_short_name) || !dladdr(launcher, &self)) return;
  if (!find_beside(self.dli_fname, "../../bin/inkdry-launch", launcher)) return;
  library = self.dli_fname;
  tool = getpid();
  is_nested = !knock(KNOCK_TOOL, "");
  /* `inkdry run` must not take a tool that could not load this library for one with nothing to do. */
  const char *run = getenv("INKDRY_RUN"), *listing = run ? strchr(run, ':') : NULL;
  if (listing) mknod(listing + 1, S_IFREG | 0600, 0);
}

/* Tells `inkdry run` of this tool: D once it is in its directory, and J once it has started a job. */
static void report(char event) {
  char path[PATH_MAX], entry[PATH_MAX + 1] = {event};
  const char *run = getenv("INKDRY_RUN"), *listing = run ? strchr(run, ':') : NULL;
  if (!listing || !getcwd(entry + 1, PATH_MAX)) return;
  snprintf(path, sizeof path, "%s.tools", listing + 1);
  int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (fd >= 0 && write(fd, entry, strlen(entry) + 1)) close(fd);
}

static void note_job(void) {
  static bool has_jobs;
  if (!has_jobs) has_jobs = true, report('J');
}

/* Make first opens a file when it is ready to read makefiles. Unlike --eval or MAKEFILES, this shows in no variable
 * that a makefile looks at. */
EXPORTED FILE *fopen(const char *path, const char *mode) {
  FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
  static bool has_opened;
  if (tool && !has_opened) has_opened = true, report('D');
  if (tool && gmk_eval && !knows_targets) {
    knows_targets = true;
    gmk_eval("export " TARGET " = $(value @)", NULL); /* a plain $@ would be warned of as undefined in $(shell) */
    /* A recipe that says $(LD_PRELOAD) would load this library into its own programs. */
    if (!strcmp(getenv("LD_PRELOAD") ?: "", library)) gmk_eval("override undefine LD_PRELOAD", NULL);
  }
  if (tool) remake_before_open(path, library);
  FILE *file = real(path, mode);
  transcript_file(path, mode, file);
  return file;
}

/* Make looks for a job's program itself, and gives up if it is not there yet. So it is told that the program is there,
 * and the launcher, which can wait for it, looks in earnest. */
EXPORTED int eaccess(const char *path, int mode) {
  if (!faccessat(AT_FDCWD, path, mode, AT_EACCESS)) return 0;
  if (!tool || !gmk_eval || mode != X_OK || transcript_expects_shell()) return -1;
  promised = true;
  promised_path = path;
  return 0;
}

/* Make 4.4 then checks that it is no directory. */
static int stat_or_promise(const char *path, struct stat *status) {
  bool is_promised = promised_path == path;
  promised_path = NULL;
  if (is_promised) return *status = (struct stat){.st_mode = S_IFREG | 0755}, 0;
  if (syscall(SYS_newfstatat, AT_FDCWD, path, status, 0)) return -1;
  remake_adjust(status);
  return 0;
}

EXPORTED int stat(const char *path, struct stat *status) { return stat_or_promise(path, status); }

/* The same, in programs built against glibc before 2.33. */
EXPORTED int __xstat(int version, const char *path, struct stat *status) {
  (void)version;
  return stat_or_promise(path, status);
}

EXPORTED int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found) {
  if (tool && gmk_eval) wildcard_asked(pattern, is_nested);
  int result = real_glob()(pattern, flags, on_error, found);
  transcript_glob(pattern, result, found);
  return result;
}

/* Copies an environment without this library, and returns the job's target. */
static const char *clean(char *const *environment, char **copy, char *preload, size_t size) {
  const char *target = "";
  for (; *environment; environment++) {
    char *entry = *environment;
    if (starts_with(entry, TARGET "=")) {
      target = entry + strlen(TARGET "=");
    } else if (starts_with(entry, PRELOAD) && starts_with(entry + strlen(PRELOAD), library)) {
      const char *others = entry + strlen(PRELOAD) + strlen(library);
      if (*others) snprintf(*copy++ = preload, size, PRELOAD "%s", others + 1);
    } else {
      *copy++ = entry;
    }
  }
  *copy = NULL;
  return target;
}

/* What is no job is a $(shell). Returns whether the command was wrapped. */
static bool wrap(const char *program, char *const *argv, bool is_job, const char *target, char **wrapped) {
  bool must_look = promised;
  promised = false;
  promised_path = NULL;
  remake_job_starts(target);
  if ((!is_job && !must_look) || remake_is_check(argv)) return false;
  if (is_job) note_job();
  wrapped[0] = launcher;
  wrapped[1] = is_job ? "--job" : "--aside";
  wrapped[2] = (char *)target;
  memcpy(wrapped + 3, argv, (count_of(argv) + 1) * sizeof *argv);
  if (strchr(argv[0], '/')) wrapped[3] = (char *)program;
  return true;
}

static bool is_literal(const char *text) {
  return !text[strspn(text, " %+,-./0123456789:=@ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz")];
}

/* Ninja gives every command to a shell. If that will only start one program, as for most compiles, the launcher goes
 * inside, where the shell needs no watching. In a nested build the shell would fall to the outer action's launcher. */
static char *wrap_inside_shell(char *const *argv) {
  enum { LONGEST = 100000 }; /* well below Linux's limit on one argument */
  char *text;
  if (gmk_eval || is_nested || count_of(argv) != 3 || strcmp(argv[0], "/bin/sh") || strcmp(argv[1], "-c")) return NULL;
  if (*argv[2] != '/' || strlen(argv[2]) > LONGEST || !is_literal(argv[2]) || strchr(launcher, '\'')) return NULL;
  return asprintf(&text, "'%s' --job '' %s", launcher, argv[2]) < 0 ? NULL : text;
}

EXPORTED int posix_spawn(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[], char *const environment[]) {
  __typeof__(posix_spawn) *real = dlsym(RTLD_NEXT, "posix_spawn");
  if (!tool) return real(pid, program, actions, attributes, argv, environment);
  char *cleaned[count_of(environment) + 2], *wrapped[count_of(argv) + 4], preload[4 * PATH_MAX];
  const char *target = clean(environment, cleaned, preload, sizeof preload);
  bool is_job = !transcript_expects_shell();
  if (!is_job) target = ""; /* Make 4.4 exports $@ to a recipe's $(shell) too */
  wildcards_add_to(cleaned, target);
  char *text = wrap_inside_shell(argv);
  if (text) {
    note_job();
    int error = real(pid, program, actions, attributes, (char *[]){argv[0], argv[1], text, NULL}, cleaned);
    free(text);
    return error;
  }
  bool is_wrapped = wrap(program, argv, is_job, target, wrapped);
  int error = real(pid, is_wrapped ? launcher : program, actions, attributes, is_wrapped ? wrapped : argv, cleaned);
  transcript_shell(argv, error ? 0 : *pid);
  return error;
}

/* A make built without posix_spawn forks and calls this. Every make also calls it to start itself again. */
EXPORTED int execvp(const char *program, char *const argv[]) {
  if (!tool || tool == getpid()) return execvpe(program, argv, environ);
  char *cleaned[count_of(environ) + 1], *wrapped[count_of(argv) + 4], preload[4 * PATH_MAX];
  const char *target = clean(environ, cleaned, preload, sizeof preload);
  bool is_wrapped = wrap(program, argv, !knows_targets || *target, target, wrapped);
  return is_wrapped ? execve(launcher, wrapped, cleaned) : execvpe(program, argv, cleaned);
}
