/* The memory that a launcher shares with the coordinator: the action's notes, and the build's table of names that may
 * be wet. launcher/live/ipc/access_buffer.py and wet_table.py are the other side.
 *
 * A reader notes its read and then looks at the table; a writer marks the table and then looks at the notes. In that
 * order no overlap is missed. */
#ifndef INKDRY_NOTES_H
#define INKDRY_NOTES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

enum { TABLE_SLOTS = 1 << 22, NOTES_SIZE = 256 << 20, READ_BITS = 1 << 14 };

enum note {
  NOTE_READ = 'r',
  NOTE_EXEC = 'x',
  NOTE_PROBE = 'p',
  NOTE_MISSING = 'm',
  NOTE_SOUGHT = 's',   /* missing, for a nested build tool */
  NOTE_WILDCARD = 'g', /* a pattern that make has expanded */
  NOTE_LIST = 'l',
  NOTE_DIRECTORY = 'd',
  NOTE_LINK = 'k',
  NOTE_WRITE = 'w',
  NOTE_CREATE = 'c', /* exclusively, as temporary files are */
  NOTE_APPEND = 'a',
  NOTE_MODE = 'M',
  NOTE_SAME_MODE = 'O', /* a chmod that changes nothing; it is a probe as well */
  NOTE_REMOVE = 'u',
  NOTE_NOTHING_TO_REMOVE = 'e',
  NOTE_MAKE_DIRECTORY = 'D',
  NOTE_NEW_DIRECTORY = 'N',    /* as well, if it was not there */
  NOTE_REMOVE_DIRECTORY = 'R', /* or rename it */
  NOTE_LOCK = 'L',
  NOTE_WITHDRAWN = '-',
};

struct notes {
  uint32_t used;
  uint16_t overflowed;
  uint16_t removed_directories; /* a count, which wraps */
  uint8_t read[READ_BITS / 8];  /* by CRC: the paths read and the base names run, so that few searches are needed */
  char text[];                  /* KIND DETAIL ':' PATH NUL, again and again */
};

struct table {
  uint8_t slots[TABLE_SLOTS]; /* by CRC; not zero: ask */
  uint8_t leases_mislead;     /* as on NFS */
  uint8_t has_outsiders;      /* some name that may be wet is outside the guarded directories */
  uint8_t owners_must_ask;    /* some action's own file has been given to another */
  char lists[];               /* of texts that end in a NUL, each list with an empty one at its end */
};

enum list { GUARDED_DIRECTORIES, RESTARTING_SHELLS, RING_IS_OPTIONAL, INTERPOSED_PROGRAMS, INTERPOSE_LIBRARY };

enum { TABLE_SIZE = TABLE_SLOTS + 65536 };

int create_notes(void);
bool map_notes(int fd); /* unless they are mapped */
bool map_table(int fd);
void unmap_shared(void);

/* Returns the note, whose first byte can be overwritten to withdraw it. `status` may be NULL. */
char *note(enum note, const char *path, const struct stat *status);
void note_link(const char *path, const char *text);
bool notes_overflowed(void);
/* Changes whenever the action removes or renames a directory. */
unsigned directory_generation(void);

/* The first entry of one of the table's lists, or "". */
const char *first_of(enum list);
/* Whether a path matches a pattern in a list. */
bool is_listed(enum list, const char *path);
bool is_guarded(const char *path);
/* How many reasons there are to ask about a path, or about one that shares its slot. */
uint8_t marks_of(const char *path);
static inline bool may_be_wet(const char *path) { return marks_of(path); }
bool leases_work(void);
bool owners_must_ask(void);

bool lies_under(const char *path, const char *directory);
uint64_t hash_text(const char *text);

#endif
