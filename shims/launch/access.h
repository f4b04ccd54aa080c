/* Decides whether an access to a file may go on at once, and notes it if so. */
#ifndef INKDRY_ACCESS_H
#define INKDRY_ACCESS_H

#include <stdint.h>

#include "notes.h"
#include "resolve.h"

/* A question is one of the notes' kinds, or one of these. That of a read, an exec or a probe is in upper case where it
 * is about a directory that is missing on the way. */
enum {
  ASK_BUSY = 'b',       /* a read of a file that someone has open for writing */
  ASK_TOOL_PROBE = 't', /* a lookup by a nested build tool, which is no input */
};

enum verdict {
  GO_ON,
  ABSENT,      /* fail the call with ENOENT: were it let through, it might find a file begun since */
  ASK,         /* put the question to the coordinator, add it to those granted, and try again */
  UNSUPPORTED, /* fail the call with ENOSYS */
  UNWATCHED,
  UNREADABLE, /* the caller's memory, for the first time */
  PRIVILEGED, /* the exec of a program that would gain privileges */
  WANTS_TO_TRACE,
};

enum { MOST_GRANTS = 16 };

struct attempt {
  pid_t pid;
  bool by_tool;
  bool unguarded; /* only take notes */
  int grant_count;
  uint64_t grants[MOST_GRANTS];
  char question;
  bool is_resolved; /* the place tells of the last path that was looked at */
  struct place place;
};

void grant(struct attempt *, char question, const char *path);
/* The questions that an action need not ask about a file of its own. The coordinator must hear of the removal of a
 * file that was there before. */
#define MAY_READ "rxp"
#define MAY_WRITE MAY_READ "bwcaM"
#define MAY_REMOVE MAY_WRITE "u"
/* Says that the action has claimed a file. That lasts while no other action asks to write it. */
void own(const char *path, const char *rights);
bool is_own(const char *path);
/* Has writes outside the guarded directories asked about too, but for temporary files. The directory may be NULL. */
void guard_writes_everywhere(const char *temporary_directory);

/* `kind` is NOTE_READ, NOTE_EXEC, NOTE_PROBE or NOTE_LIST. */
enum verdict try_read(struct attempt *, struct name, enum note kind);
/* `kind` is one that changes a file, or NOTE_LOCK. */
enum verdict try_write(struct attempt *, struct name, enum note kind);
enum verdict try_setting_mode(struct attempt *, struct name, mode_t);

#endif
