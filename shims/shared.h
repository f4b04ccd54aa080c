/* What the launcher and the libraries that it preloads agree on. */
#ifndef INKDRY_SHARED_H
#define INKDRY_SHARED_H

#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A process speaks to the launcher that watches it through an openat on a descriptor that cannot exist. The filter
 * traps the call; with no launcher above, it fails harmlessly. */
enum knock {
  KNOCK_TICKET = -0x1d01, /* write the action's ticket into my buffer */
  KNOCK_ADOPT = -0x1d02,  /* give me a socket to a launcher outside the filter */
  KNOCK_TOOL = -0x1d03,   /* I am a build tool, and will wrap my jobs */
};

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

/* make, gmake, ninja and ninja-build, with or without a version: make-4.4. */
static inline bool is_build_tool(const char *name) {
  static const char *const tools[] = {"make", "gmake", "ninja-build", "ninja"};
  for (size_t i = 0; i < sizeof tools / sizeof *tools; i++) {
    if (!starts_with(name, tools[i])) continue;
    const char *version = name + strlen(tools[i]);
    if (!version[strspn(version, "-.0123456789")]) return true;
  }
  return false;
}

#endif
