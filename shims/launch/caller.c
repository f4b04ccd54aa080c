#include "caller.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/uio.h>

#include "../shared.h"
#include "process.h"

bool read_memory(pid_t pid, uint64_t address, void *buffer, size_t size) {
  struct iovec local = {buffer, size}, remote = {(void *)address, size};
  return process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool write_memory(pid_t pid, uint64_t address, const void *buffer, size_t size) {
  struct iovec local = {(void *)buffer, size}, remote = {(void *)address, size};
  return process_vm_writev(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool read_text(pid_t pid, uint64_t address, char *text, size_t size) {
  for (size_t done = 0; done < size;) {
    size_t step = 4096 - (address + done) % 4096; /* the next page may not be mapped */
    if (step > 512) step = 512;
    if (step > size - done) step = size - done;
    if (!read_memory(pid, address + done, text + done, step)) return false;
    if (memchr(text + done, 0, step)) return true;
    done += step;
  }
  errno = ENAMETOOLONG;
  return false;
}

static bool text_begins(pid_t pid, uint64_t address, const char *prefix) {
  char text[32];
  return (read_text(pid, address, text, strlen(prefix)) || errno == ENAMETOOLONG) &&
         !strncmp(text, prefix, strlen(prefix));
}

/* The change is one pointer in the caller's list of variables. After a vfork that list is also the parent's, so it is
 * put back if it turns up in another exec. */
static struct change {
  uint64_t slot, before, after;
} changes[64];
static size_t change_count;

static void undo_changes(pid_t pid, uint64_t environment) {
  enum { LONGEST_LIST = 1 << 16 };
  for (size_t i = 0; i < change_count && i < sizeof changes / sizeof *changes; i++) {
    uint64_t now;
    if (changes[i].slot - environment < LONGEST_LIST && read_memory(pid, changes[i].slot, &now, sizeof now) &&
        now == changes[i].after && text_begins(pid, now - strlen(DORMANT_PREFIX), DORMANT_PREFIX PRELOAD))
      write_memory(pid, changes[i].slot, &changes[i].before, sizeof now);
  }
}

void set_preload(pid_t pid, uint64_t environment, bool wanted) {
  undo_changes(pid, environment);
  if (!wanted) return;
  struct change change = {0};
  uint64_t dormant_slot = 0, entry;
  for (uint64_t slot = environment; read_memory(pid, slot, &entry, sizeof entry) && entry; slot += sizeof entry) {
    char name[sizeof DORMANT_PREFIX PRELOAD] = "";
    read_text(pid, entry, name, sizeof name - 1);
    if (starts_with(name, PRELOAD)) change.slot = slot, change.before = entry;
    if (starts_with(name, DORMANT_PREFIX PRELOAD)) dormant_slot = slot, change.after = entry + strlen(DORMANT_PREFIX);
  }
  if (!dormant_slot) return;
  if (change.slot) { /* The dormant value ends with the action's own preloads. A script's own would be lost. */
    char own[1024], dormant[2048];
    if (!read_text(pid, change.before + strlen(PRELOAD), own, sizeof own) ||
        !read_text(pid, change.after, dormant, sizeof dormant) || !strstr(dormant, own))
      return;
  } else {
    change.slot = dormant_slot;
    change.before = change.after - strlen(DORMANT_PREFIX);
  }
  if (write_memory(pid, change.slot, &change.after, sizeof change.after))
    changes[change_count++ % (sizeof changes / sizeof *changes)] = change;
}

bool runs_one_of(pid_t pid, enum list programs) {
  char program[PATH_MAX];
  read_process_link(pid, "exe", program);
  return is_listed(programs, program);
}

bool needs_calls_restarted(pid_t pid, int number, uint64_t action) {
  uint64_t fields[2]; /* the handler and the flags */
  if (!read_memory(pid, action, fields, sizeof fields) || fields[0] <= 1 || fields[1] & SA_RESTART) return false;
  /* Any other program may count on SIGCHLD to interrupt a read. */
  if (number != SIGCHLD || !runs_one_of(pid, RESTARTING_SHELLS)) return true;
  fields[1] |= SA_RESTART;
  return !write_memory(pid, action, fields, sizeof fields);
}

bool is_at_start_of(pid_t pid, int fd) {
  char path[64], text[16] = "";
  snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", pid, fd);
  int info = open(path, O_RDONLY | O_CLOEXEC);
  bool has_moved = read(info, text, sizeof text - 1) > 0 && !starts_with(text, "pos:\t0\n");
  close(info);
  return !has_moved;
}
