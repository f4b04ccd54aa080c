/* Preloaded into a second make, this keeps its reading of a makefile from having any effect.
 *
 * $(shell), $(wildcard) and small files are answered from the running make's transcript, and $(file >) writes nothing.
 * No job is run: each one's target, words and environment go into a listing. launcher/plan/make/second_make.py sets
 * these variables:
 *
 *   INKDRY_REREAD             a scratch directory, which gets the file `listing`
 *   INKDRY_REREAD_CHECK       text that stops make, unless this library has taken it away
 *   INKDRY_REREAD_TRANSCRIPT  the running make's transcript, if it has one
 *   INKDRY_REREAD_LIST        makefile text to evaluate first; set if the jobs are to be listed
 *   INKDRY_REREAD_EVAL        set if recipes use $(eval), so that one recipe's $(shell) can matter to another
 *   INKDRY_REREAD_TARGET      the target that is about to be run early, whose recipe is expanded in earnest
 *
 * The listing is strings that each end in NUL. "job" is followed by a target, a count and that many words, then a count
 * and that many variables, or "same". "varies" is followed by a target whose recipe asks something of the disk. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "../jobs/shell_pipe.h"
#include "../jobs/transcript_format.h"
#include "../shared.h"
#include "confine.h"

#define JOB_TARGET "INKDRY_TARGET="

extern void gmk_eval(const char *text, const void *location) __attribute__((weak));
extern void gmk_add_function(const char *name, char *(*function)(const char *, unsigned, char **), unsigned least,
                             unsigned most, unsigned flags) __attribute__((weak));

static char *scratch, *listing_setup, *chosen_target; /* `scratch` is set in make, and not in what it starts */
static const char *library;
static pid_t make;
static FILE *listing;
static struct answer {
  uint64_t key;
  const struct entry *entry; /* null once it has been used */
} *answers;
static size_t answer_count;
static bool recipes_evaluate;
static void (*volatile real_free)(void *);

static char *take_variable(const char *name) {
  char *value = getenv(name);
  if (value) value = strdup(value);
  unsetenv(name);
  return value;
}

static int compare_answers(const void *left, const void *right) {
  const struct answer *one = left, *other = right;
  return one->key != other->key ? (one->key > other->key ? 1 : -1) : (one->entry > other->entry ? 1 : -1);
}

/* The running make may be in the middle of writing the last entry. */
static void load_transcript(const char *path) {
  struct stat status;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  size_t size = fstat(file, &status) ? 0 : (size_t)status.st_size;
  const char *mapped = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (mapped == MAP_FAILED || !(answers = calloc(size / sizeof(struct entry) + 1, sizeof *answers))) return;
  for (size_t at = 0; at + sizeof(struct entry) <= size;) {
    const struct entry *entry = (const struct entry *)(mapped + at);
    at += sizeof *entry + entry->size;
    if (at <= size) answers[answer_count++] = (struct answer){entry->key, entry};
  }
  qsort(answers, answer_count, sizeof *answers, compare_answers);
}

__attribute__((constructor)) static void start(void) {
  Dl_info self;
  char *path;
  real_free = dlsym(RTLD_NEXT, "free");
  if (!gmk_expand || !dladdr(&make, &self) || !(scratch = take_variable("INKDRY_REREAD"))) return;
  library = self.dli_fname;
  make = getpid();
  unsetenv("INKDRY_REREAD_CHECK");
  listing_setup = take_variable("INKDRY_REREAD_LIST");
  recipes_evaluate = take_variable("INKDRY_REREAD_EVAL");
  chosen_target = take_variable("INKDRY_REREAD_TARGET");
  if ((path = take_variable("INKDRY_REREAD_TRANSCRIPT"))) load_transcript(path);
  if (asprintf(&path, "%s/listing", scratch) < 0) abort();
  listing = fdopen(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600), "w");
  /* A chosen target's $(shell) runs as it would plainly, with the user's own preloads alone. */
  const char *others = getenv("LD_PRELOAD") + strlen(library);
  *others ? setenv("LD_PRELOAD", others + 1, 1) : unsetenv("LD_PRELOAD");
}

static void list(const char *text) { fwrite(text, 1, strlen(text) + 1, listing); }

/* The transcript */

/* The first entry for a question that has not been used yet. */
static const struct entry *take_entry(enum question question, char *const *words) {
  uint64_t key = key_of(question, words);
  size_t low = 0, high = answer_count;
  while (low < high) {
    const struct answer *middle = &answers[(low + high) / 2];
    if (middle->key < key || (middle->key == key && !middle->entry)) low = (low + high) / 2 + 1;
    else high = (low + high) / 2;
  }
  if (low == answer_count || answers[low].key != key) return NULL;
  const struct entry *entry = answers[low].entry;
  answers[low].entry = NULL;
  return entry;
}

static int file_with(const struct entry *entry) {
  int file = memfd_create("answer", MFD_CLOEXEC);
  if (entry && pwrite(file, entry + 1, entry->size, 0) != entry->size) abort();
  return file;
}

enum asker { MAKEFILE, CHOSEN_RECIPE, OTHER_RECIPE };

static enum asker who_asks(void) {
  char *target = current_target();
  enum asker asker = MAKEFILE;
  if (listing_setup && *target) {
    list("varies");
    list(target);
    asker = chosen_target && !strcmp(target, chosen_target) ? CHOSEN_RECIPE : OTHER_RECIPE;
  }
  gmk_free(target);
  return asker;
}

/* Files */

static char *ignore(const char *name, unsigned count, char **words) {
  return (void)name, (void)count, (void)words, NULL;
}

/* Make 4.4 frees the function that a new one replaces, even a built-in one, which was never allocated. */
EXPORTED void free(void *memory) {
  if (real_free) real_free(memory);
}

/* Make first opens a file when it is ready to read makefiles. */
static void set_up_listing(void) {
  static bool done;
  if (done || !listing_setup) return;
  done = true;
  gmk_eval(listing_setup, NULL);
  void (*kept)(void *) = real_free;
  real_free = NULL;
  gmk_add_function("error", ignore, 0, 1, 0); /* another rule's complaint must not end the listing */
  real_free = kept;
}

static FILE *open_stream(const char *path, const char *mode) {
  __typeof__(fopen) *real = dlsym(RTLD_NEXT, "fopen");
  if (!scratch) {
    FILE *file = real(path, mode);
    return file || errno != EACCES || *mode == 'r' ? file : real("/dev/null", mode);
  }
  set_up_listing();
  enum asker asker = who_asks();
  if (*mode != 'r') return real(asker == CHOSEN_RECIPE ? path : "/dev/null", mode);
  const struct entry *entry = take_entry(ASKED_FILE, (char *[]){(char *)path, NULL});
  if (!entry) return real(path, mode);
  return entry->status ? (errno = entry->status, NULL) : fdopen(file_with(entry), mode);
}

EXPORTED FILE *fopen(const char *path, const char *mode) { return open_stream(path, mode); }
EXPORTED FILE *fopen64(const char *path, const char *mode) { return open_stream(path, mode); }

EXPORTED int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found) {
  const struct entry *entry =
      scratch ? (who_asks(), take_entry(ASKED_WILDCARD, (char *[]){(char *)pattern, NULL})) : NULL;
  if (!entry) return real_glob()(pattern, flags, on_error, found);
  const char *name = (const char *)(entry + 1), *end = name + entry->size;
  found->gl_offs = found->gl_pathc = 0;
  found->gl_pathv = calloc(entry->size / 2 + 1, sizeof(char *));
  for (; name < end; name += strlen(name) + 1) found->gl_pathv[found->gl_pathc++] = strdup(name);
  return entry->status;
}

/* Make deletes the intermediate files that it thinks it has made. */
EXPORTED int unlink(const char *path) { return listing_setup ? 0 : unlinkat(AT_FDCWD, path, 0); }

/* Make looks for a job's program itself, which may not have been built yet. Make 4.4 then stats it. */
static const char *promised;

EXPORTED int eaccess(const char *path, int mode) {
  if (!faccessat(AT_FDCWD, path, mode, AT_EACCESS)) return 0;
  return scratch && mode == X_OK ? (promised = path, 0) : -1;
}

static int stat_or_promise(const char *path, struct stat *status) {
  bool is_promised = promised && promised == path;
  promised = NULL;
  if (is_promised) return *status = (struct stat){.st_mode = S_IFREG | 0755}, 0;
  return (int)syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
}

EXPORTED int stat(const char *path, struct stat *status) { return stat_or_promise(path, status); }

EXPORTED int __xstat(int version, const char *path, struct stat *status) {
  return (void)version, stat_or_promise(path, status);
}

/* Processes that are never started. Their ids lie above all real ones. */

static pid_t last_started = 1 << 30, last_reaped = 1 << 30;
static int last_status;

static int pretend(pid_t *pid, int status) {
  *pid = ++last_started;
  last_status = status;
  return 0;
}

EXPORTED pid_t waitpid(pid_t pid, int *status, int options) {
  if (last_reaped == last_started) return wait4(pid, status, options, NULL);
  *status = ++last_reaped == last_started ? last_status : 0;
  return last_reaped;
}

EXPORTED pid_t wait(int *status) { return waitpid(-1, status, 0); }

static int list_job(pid_t *pid, char *const *argv, char *const *environment) {
  static uint64_t last_hash;
  static bool has_listed_chosen;
  const char *target = "";
  uint64_t hash = 1;
  for (char *const *entry = environment; *entry; entry++) {
    if (starts_with(*entry, JOB_TARGET)) target = *entry + strlen(JOB_TARGET);
    else hash = hash_text(hash, *entry);
  }
  if (chosen_target && strcmp(target, chosen_target)) {
    if (has_listed_chosen) fflush(listing), _exit(0);
    return pretend(pid, 0);
  }
  has_listed_chosen = true;
  list("job");
  list(target);
  fprintf(listing, "%zu%c", count_of(argv), 0);
  while (*argv) list(*argv++);
  if (hash == last_hash) return list("same"), pretend(pid, 0);
  last_hash = hash;
  fprintf(listing, "%zu%c", count_of(environment), 0);
  while (*environment) list(*environment++);
  return pretend(pid, 0);
}

/* $(shell) */

struct command {
  pid_t *pid;
  const posix_spawn_file_actions_t *actions;
  const posix_spawnattr_t *attributes;
  char *const *argv, *const *environment;
  bool is_confined;
  int error;
};

static void confine_or_die(void) {
  if (confine(scratch)) return;
  fputs("inkdry cannot confine $(shell)\n", stderr);
  kill(make, SIGKILL);
  _exit(2);
}

/* Through env, which looks for the program in earnest. A confined command has this library again. */
static void *spawn(void *given) {
  struct command *command = given;
  char *argv[count_of(command->argv) + 5], **next = argv, *preload = NULL, *temporary = NULL;
  *next++ = "/usr/bin/env";
  if (command->is_confined) {
    if (asprintf(&preload, PRELOAD "%s", library) < 0 || asprintf(&temporary, "TMPDIR=%s", scratch) < 0) abort();
    *next++ = preload;
    *next++ = temporary;
    *next++ = "ASAN_OPTIONS=verify_asan_link_order=0";
    confine_or_die();
  }
  memcpy(next, command->argv, (count_of(command->argv) + 1) * sizeof *argv);
  __typeof__(posix_spawn) *real = dlsym(RTLD_NEXT, "posix_spawn");
  command->error = real(command->pid, *argv, command->actions, command->attributes, argv, command->environment);
  free(preload);
  free(temporary);
  return NULL;
}

EXPORTED int posix_spawn(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[], char *const environment[]) {
  __typeof__(posix_spawn) *real = dlsym(RTLD_NEXT, "posix_spawn");
  if (!scratch) return real(pid, program, actions, attributes, argv, environment);
  promised = NULL;
  if (!is_shell_next) return list_job(pid, argv, environment);
  enum asker asker = who_asks();
  const struct entry *entry = take_entry(ASKED_SHELL, argv);
  if (entry || (asker == OTHER_RECIPE && !recipes_evaluate)) {
    int output = file_with(entry);
    dup3(output, last_pipe[0], O_CLOEXEC);
    close(output);
    return pretend(pid, entry ? entry->status : 0);
  }
  /* Confinement is a thread's own, so make stays free. */
  struct command command = {pid, actions, attributes, argv, environment, asker != CHOSEN_RECIPE, EAGAIN};
  pthread_t thread;
  if (!pthread_create(&thread, NULL, spawn, &command)) pthread_join(thread, NULL);
  return command.error;
}

/* A make built without posix_spawn forks and calls this, and its jobs cannot be listed. Every make also calls it to
 * start itself again. */
EXPORTED int execvp(const char *program, char *const argv[]) {
  if (scratch && (listing_setup || getpid() == make)) _exit(2);
  if (scratch) confine_or_die();
  return execvpe(program, argv, environ);
}
