#include "access.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "untrapped.h"

static uint64_t grant_key(char question, const char *path) { return hash_text(path) + (uint8_t)question; }

/* The files that the coordinator keeps for this action alone. Forgetting one only costs a question. */
static struct own_file {
  uint64_t hash;
  uint8_t marks; /* another action that wants the file adds one */
  const char *rights;
} own_files[512];

static struct own_file *own_slot(uint64_t hash) { return &own_files[hash % (sizeof own_files / sizeof *own_files)]; }

void own(const char *path, const char *rights) {
  uint64_t hash = hash_text(path);
  *own_slot(hash) = (struct own_file){hash, marks_of(path), rights};
}

bool is_own(const char *path) { return own_slot(hash_text(path))->hash == hash_text(path); }

static bool needs_no_question(char question, const char *path) {
  uint64_t hash = hash_text(path);
  const struct own_file *file = own_slot(hash);
  if (file->hash != hash || owners_must_ask()) return false;
  return file->marks && file->marks == marks_of(path) && strchr(file->rights, question);
}

void grant(struct attempt *attempt, char question, const char *path) {
  if (question == NOTE_WRITE || question == NOTE_CREATE) own(path, attempt->place.error ? MAY_REMOVE : MAY_WRITE);
  if (attempt->grant_count == MOST_GRANTS) attempt->unguarded = true;
  else attempt->grants[attempt->grant_count++] = grant_key(question, path);
}

/* Another of its hard links may be wet. */
static bool has_other_names(const struct place *place) {
  return !place->error && S_ISREG(place->status.st_mode) && place->status.st_nlink > 1;
}

static bool must_ask(struct attempt *attempt, char question, const char *path) {
  if (attempt->unguarded || (needs_no_question(question, path) && !has_other_names(&attempt->place))) return false;
  for (int i = 0; i < attempt->grant_count; i++)
    if (attempt->grants[i] == grant_key(question, path)) return false;
  attempt->question = question;
  return true;
}

static bool may_follow(void *context, const char *link) {
  struct attempt *attempt = context;
  return !may_be_wet(link) || !must_ask(attempt, attempt->by_tool ? ASK_TOOL_PROBE : NOTE_PROBE, link);
}

/* Returns whether the name is a place to look at, and otherwise gives the verdict. */
static bool locate(struct attempt *attempt, struct name name, enum verdict *verdict) {
  enum resolution found = resolve(attempt->pid, name, may_follow, attempt, &attempt->place);
  *verdict = found == AT_WET_LINK ? ASK : found == TOO_LONG ? UNWATCHED : GO_ON;
  attempt->is_resolved = found == RESOLVED;
  mode_t mode = attempt->place.status.st_mode;
  return found == RESOLVED && (attempt->place.error || S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode));
}

static bool is_same_version(const struct stat *first, const struct stat *second) {
  return first->st_ino == second->st_ino && first->st_size == second->st_size &&
         !memcmp(&first->st_ctim, &second->st_ctim, sizeof first->st_ctim);
}

enum second_look { UNCHANGED, CHANGED, OPEN_FOR_WRITING };

/* A read lease is denied while anyone has the file open for writing. Breaking one raises SIGURG, which is ignored. */
static enum second_look look_again(const struct place *place, bool with_lease) {
  struct stat now;
  int fd = with_lease ? untrapped_open(place->path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC) : -1;
  bool busy = fd >= 0 && !fcntl(fd, F_SETSIG, SIGURG) && fcntl(fd, F_SETLEASE, F_RDLCK) && errno == EAGAIN;
  bool found = fd < 0 ? !untrapped_stat(place->path, &now, AT_SYMLINK_NOFOLLOW) : !fstat(fd, &now);
  if (fd >= 0) close(fd);
  return busy ? OPEN_FOR_WRITING : found && is_same_version(&now, &place->status) ? UNCHANGED : CHANGED;
}

static enum verdict try_missing(struct attempt *attempt, char question) {
  struct place *place = &attempt->place;
  if (may_be_wet(place->path) && must_ask(attempt, question, place->path)) return ASK;
  if (place->first_gap) {
    place->path[place->first_gap] = 0;
    if (!attempt->by_tool) question = (char)(question - 'a' + 'A');
    if (may_be_wet(place->path) && must_ask(attempt, question, place->path)) return ASK;
    place->path[place->first_gap] = '/';
  }
  if (!attempt->by_tool) note(NOTE_MISSING, place->path, NULL);
  else if (is_guarded(place->path)) note(NOTE_SOUGHT, place->path, NULL);
  /* Elsewhere the caller may see other files than the launcher does, unless the two are one process. */
  return place->error == ENOENT && (!attempt->pid || is_guarded(place->path)) ? ABSENT : GO_ON;
}

static enum verdict try_directory(struct attempt *attempt, enum note kind) {
  const char *path = attempt->place.path;
  if (attempt->by_tool) return GO_ON;
  bool guarded = is_guarded(path);
  if (kind == NOTE_LIST && (guarded || may_be_wet(path)) && must_ask(attempt, NOTE_LIST, path)) return ASK;
  if (kind == NOTE_LIST || guarded) note(kind == NOTE_LIST ? NOTE_LIST : NOTE_DIRECTORY, path, NULL);
  return GO_ON;
}

enum verdict try_read(struct attempt *attempt, struct name name, enum note kind) {
  struct place *place = &attempt->place;
  enum verdict verdict;
  for (int tries = 0; locate(attempt, name, &verdict); tries++) {
    if (!place->error && S_ISDIR(place->status.st_mode)) return try_directory(attempt, kind);
    bool reads_bytes = kind == NOTE_READ || kind == NOTE_EXEC;
    char question = reads_bytes ? (char)kind : attempt->by_tool ? ASK_TOOL_PROBE : NOTE_PROBE;
    if (place->error) return try_missing(attempt, question);
    if (!reads_bytes || S_ISLNK(place->status.st_mode)) {
      if (may_be_wet(place->path) && must_ask(attempt, question, place->path)) return ASK;
      if (!attempt->by_tool) note(NOTE_PROBE, place->path, NULL);
      return GO_ON;
    }

    char *noted = note(kind, place->path, &place->status);
    bool wet = may_be_wet(place->path), guarded = wet || is_guarded(place->path);
    bool asks = (wet || (guarded && has_other_names(place))) && must_ask(attempt, question, place->path);
    if (!asks && !guarded) break;
    enum second_look now =
        asks ? UNCHANGED : look_again(place, leases_work() && must_ask(attempt, ASK_BUSY, place->path));
    if (asks || now == OPEN_FOR_WRITING) verdict = ASK;
    /* A whole action may have rewritten the file between the first look and the note. */
    else if (now == UNCHANGED || tries == 3) break;
    *noted = NOTE_WITHDRAWN;
    if (verdict == ASK) break;
  }
  return verdict;
}

static char temporary_directory[PATH_MAX]; /* empty while only the guarded directories count */

void guard_writes_everywhere(const char *temporary) {
  if (!temporary || !realpath(temporary, temporary_directory)) strcpy(temporary_directory, "/tmp");
}

static bool lies_directly_in(const char *path, const char *directory) {
  return lies_under(path, directory) && strrchr(path, '/') == path + strlen(directory);
}

static bool is_guarded_outside(const char *path) {
  return *temporary_directory && !lies_under(path, "/dev") && !lies_directly_in(path, "/tmp") &&
         !lies_directly_in(path, temporary_directory);
}

enum verdict try_write(struct attempt *attempt, struct name name, enum note kind) {
  struct place *place = &attempt->place;
  enum verdict verdict;
  if (!locate(attempt, name, &verdict)) return verdict;
  bool guarded = is_guarded(place->path) || may_be_wet(place->path);
  if (kind == NOTE_MAKE_DIRECTORY) {
    if (guarded && place->error && must_ask(attempt, (char)kind, place->path)) return ASK;
    note(kind, place->path, NULL);
    if (place->error == ENOENT && !place->first_gap) note(NOTE_NEW_DIRECTORY, place->path, NULL);
    return GO_ON;
  }
  if (kind == NOTE_REMOVE && place->error) {
    if (!guarded || place->error != ENOENT) return GO_ON;
    note(NOTE_NOTHING_TO_REMOVE, place->path, NULL);
    return ABSENT;
  }
  if (kind == NOTE_MODE && place->error) return try_missing(attempt, NOTE_PROBE);
  if (kind != NOTE_LOCK && !place->error && S_ISDIR(place->status.st_mode)) {
    if (kind == NOTE_REMOVE) note(NOTE_REMOVE_DIRECTORY, place->path, NULL);
    return GO_ON;
  }
  guarded = guarded || kind == NOTE_LOCK || is_guarded_outside(place->path);
  if (guarded && must_ask(attempt, (char)kind, place->path)) return ASK;
  note(kind, place->path, place->error ? NULL : &place->status);
  return GO_ON;
}

enum verdict try_setting_mode(struct attempt *attempt, struct name name, mode_t mode) {
  enum verdict verdict;
  if (!locate(attempt, name, &verdict)) return verdict;
  if (attempt->place.error || (attempt->place.status.st_mode & 07777) != (mode & 07777))
    return try_write(attempt, name, NOTE_MODE);
  note(NOTE_SAME_MODE, attempt->place.path, NULL);
  return *name.text ? try_read(attempt, name, NOTE_PROBE) : GO_ON;
}
