/* What the launcher and the libraries that it preloads agree on. */
#ifndef INKDRY_SHARED_H
#define INKDRY_SHARED_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A process speaks to the launcher that watches it through an openat on a descriptor that cannot exist. The filter
 * traps the call; with no launcher above, it fails harmlessly. */
enum knock {
  KNOCK_TICKET = -0x1d01,   /* write the action's ticket into my buffer */
  KNOCK_ADOPT = -0x1d02,    /* give me a socket to a launcher outside the filter; with a buffer, for a job */
  KNOCK_TOOL = -0x1d03,     /* I am a build tool, and will wrap my jobs */
  KNOCK_WILDCARD = -0x1d04, /* I am a make, and have expanded the absolute pattern in my buffer */
  KNOCK_NOTES = -0x1d05,    /* I am the interpose library: give me a descriptor for the notes */
  KNOCK_TABLE = -0x1d06,    /* and for the table */
};

/* In a job's environment, for its launcher alone: the patterns that make has expanded for the recipe, one a line. */
#define WILDCARDS "INKDRY_WILDCARDS"

static inline long knock(enum knock what, const char *buffer) {
  return syscall(SYS_openat, (long)what, buffer, 0L, 0L);
}

/* An action's environment holds the jobs library under this name, which does nothing. Without the prefix it is
 * LD_PRELOAD, which is how a nested make or ninja, and no other program, comes to load it. */
#define DORMANT_PREFIX "INKDRY_"
#define PRELOAD "LD_PRELOAD="

static inline bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static inline const char *base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

/* Finds another part of inkdry, by its path from the directory of one part. An installer may have linked each file
 * from elsewhere, and users link the programs into their PATH, so every link on the way is tried. */
static inline bool find_beside(const char *part, const char *relative, char found[PATH_MAX]) {
  char path[PATH_MAX], target[PATH_MAX];
  snprintf(path, sizeof path, "%s", part);
  for (int links = 0; links < 40; links++) {
    int directory = (int)(base_name(path) - path);
    if (snprintf(target, sizeof target, "%.*s%s", directory, path, relative) < PATH_MAX && !access(target, F_OK)) {
      char *name = (char *)base_name(target); /* its own link is kept: its fellows are beside that */
      size_t size = strlen(name);
      *name = 0;
      if (!realpath(*target ? target : ".", found) || strlen(found) + size + 2 > PATH_MAX) return false;
      return strcat(strcat(found, "/"), base_name(relative));
    }
    ssize_t size = readlink(path, target, sizeof target - 1);
    if (size <= 0 || directory + size >= PATH_MAX) return false;
    target[size] = 0;
    strcpy(*target == '/' ? path : path + directory, target);
  }
  return false;
}

/* make, gmake, ninja, ninja-build and samu, with or without a version: make-4.4. */
static inline bool is_build_tool(const char *name) {
  static const char *const tools[] = {"make", "gmake", "ninja-build", "ninja", "samu"};
  for (size_t i = 0; i < sizeof tools / sizeof *tools; i++) {
    if (!starts_with(name, tools[i])) continue;
    const char *version = name + strlen(tools[i]);
    if (!version[strspn(version, "-.0123456789")]) return true;
  }
  return false;
}

#endif
