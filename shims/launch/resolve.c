#include "resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "notes.h"
#include "untrapped.h"

enum { REMEMBERED = 512, MOST_LINKS = 40 };

/* The hashes of paths that were directories. They lapse when the action removes or renames any. */
static uint64_t directories[REMEMBERED];

static bool start_from(pid_t pid, int fd, char *path) {
  char link[64];
  if (fd == AT_FDCWD) snprintf(link, sizeof link, "/proc/%d/cwd", pid);
  else snprintf(link, sizeof link, "/proc/%d/fd/%d", pid, fd);
  ssize_t size = pid ? readlink(link, path, PATH_MAX - 1) : syscall(SYS_getcwd, path, PATH_MAX) - 1;
  if (size <= 0 || *path != '/') return false;
  path[size == 1 ? 0 : size] = 0;
  return true;
}

static void look_at(struct place *place, bool is_last) {
  uint64_t hash = is_last ? 0 : hash_text(place->path) + directory_generation(),
           *slot = &directories[hash % REMEMBERED];
  if (hash && *slot == hash) {
    place->status.st_mode = S_IFDIR;
    return;
  }
  place->error = untrapped_stat(place->path, &place->status, AT_SYMLINK_NOFOLLOW) ? errno : 0;
  if (is_last) return;
  if (place->error) place->first_gap = strlen(place->path);
  else if (S_ISDIR(place->status.st_mode)) *slot = hash;
  else if (!S_ISLNK(place->status.st_mode)) place->error = ENOTDIR;
}

static size_t go_up(char *path) {
  char *slash = strrchr(path, '/');
  if (slash) *slash = 0;
  return strlen(path);
}

static bool is_kernel_file(const char *path) { return lies_under(path, "/proc") || lies_under(path, "/sys"); }

/* Puts a link's text in front of what remains to be walked. */
static enum resolution follow_link(struct place *place, const char *rest, char *remaining) {
  char text[PATH_MAX];
  ssize_t size = untrapped(SYS_readlinkat, place->path, (long)text, sizeof text - 1);
  if (size <= 0) return NOT_A_FILE;
  text[size] = 0;
  size_t rest_size = strlen(rest) + 1;
  if ((size_t)size + rest_size > PATH_MAX) return TOO_LONG;
  if (!is_kernel_file(place->path)) note_link(place->path, text);
  else if (*text != '/' || strstr(text, " (deleted)")) return NOT_A_FILE;
  memmove(remaining + size, rest, rest_size);
  memcpy(remaining, text, (size_t)size);
  if (*text == '/') place->path[0] = 0;
  else go_up(place->path);
  return RESOLVED;
}

enum resolution resolve(pid_t pid, struct name name, bool (*may_follow)(void *, const char *), void *context,
                        struct place *place) {
  char remaining[PATH_MAX], *path = place->path;
  if (strlen(name.text) >= sizeof remaining) return NOT_A_FILE;
  strcpy(remaining, name.text);
  path[0] = 0;
  place->error = 0;
  place->first_gap = 0;
  if (*name.text != '/' && !start_from(pid, name.directory_fd, path))
    return errno == ENAMETOOLONG ? TOO_LONG : NOT_A_FILE;

  size_t size = strlen(path);
  bool looked = false;
  int links = 0;
  for (const char *part = remaining; *(part += strspn(part, "/"));) {
    size_t length = strcspn(part, "/");
    const char *rest = part + length;
    looked = false;
    if (length == 2 && part[0] == '.' && part[1] == '.') {
      if (place->error) break; /* there is no way out of a directory that is not there */
      if (is_guarded(path)) note(NOTE_DIRECTORY, path, NULL);
      size = go_up(path);
    } else if (length != 1 || part[0] != '.') {
      if (size + length + 16 > PATH_MAX) return TOO_LONG;
      path[size++] = '/';
      memcpy(path + size, part, length);
      path[size += length] = 0;
      if (pid && (!strcmp(path, "/proc/self") || !strcmp(path, "/proc/thread-self")))
        size = (size_t)sprintf(path, "/proc/%d", pid);
      if (!place->error) look_at(place, looked = !*rest);
      if (!place->error && S_ISLNK(place->status.st_mode) && (*rest || name.follow)) {
        if (++links > MOST_LINKS) return NOT_A_FILE;
        if (!may_follow(context, path)) return AT_WET_LINK;
        enum resolution followed = follow_link(place, rest, remaining);
        if (followed != RESOLVED) return followed;
        size = strlen(path), rest = remaining, looked = false;
      }
    }
    part = rest;
  }
  if (!size) strcpy(path, "/");
  if (!looked && !place->error) look_at(place, true);
  if (place->first_gap == size) place->first_gap = 0;
  return is_kernel_file(path) ? NOT_A_FILE : RESOLVED;
}
