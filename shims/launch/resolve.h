/* What a path resolves to, for another process or for this one. */
#ifndef INKDRY_RESOLVE_H
#define INKDRY_RESOLVE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

struct name {
  int directory_fd;
  const char *text;
  bool follow; /* a symlink at its end */
};

struct place {
  char path[PATH_MAX];
  struct stat status;
  int error;        /* 0 if the file is there */
  size_t first_gap; /* if a directory on the way is missing: the length of its path, and otherwise 0 */
};

enum resolution {
  RESOLVED,
  NOT_A_FILE, /* a pipe, something in /proc, a loop of links: the kernel will see to it */
  TOO_LONG,
  AT_WET_LINK, /* the place is a symlink for which `may_follow` said no */
};

/* Notes the symlinks that it follows, and the directories that it leaves again through "..". Pid 0 is this process. */
enum resolution resolve(pid_t, struct name, bool (*may_follow)(void *, const char *link), void *context,
                        struct place *);

#endif
