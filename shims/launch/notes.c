#include "notes.h"

#include <fnmatch.h>
#include <limits.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static struct notes *notes;
static const volatile struct table *table;
static const char *guarded;
static size_t room;
static uint32_t crc_steps[256];

int create_notes(void) {
  struct rlimit limit; /* growing a file past it would raise SIGXFSZ */
  getrlimit(RLIMIT_FSIZE, &limit);
  if (limit.rlim_cur < TABLE_SIZE) return -1;
  int fd = memfd_create("inkdry-notes", MFD_CLOEXEC);
  if (fd < 0 || !ftruncate(fd, limit.rlim_cur < NOTES_SIZE ? (off_t)limit.rlim_cur : NOTES_SIZE)) return fd;
  close(fd);
  return -1;
}

bool map_notes(int fd) {
  if (notes) return true;
  off_t size = lseek(fd, 0, SEEK_END);
  if (size <= (off_t)sizeof *notes) return false;
  void *own = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (own == MAP_FAILED) return false;
  notes = own;
  room = (size_t)size - sizeof *notes;
  __atomic_fetch_add(&notes->used, 0, __ATOMIC_RELAXED); /* brings the first page in */
  for (uint32_t byte = 0; byte < 256; byte++) {
    crc_steps[byte] = byte;
    for (int bit = 0; bit < 8; bit++) crc_steps[byte] = crc_steps[byte] >> 1 ^ (crc_steps[byte] & 1 ? 0xedb88320 : 0);
  }
  return true;
}

bool map_table(int fd) {
  void *common = mmap(NULL, TABLE_SIZE, PROT_READ, MAP_SHARED, fd, 0);
  if (common == MAP_FAILED) return false;
  table = common;
  guarded = (const char *)common + offsetof(struct table, lists);
  return true;
}

void unmap_shared(void) {
  munmap(notes, sizeof *notes + room);
  munmap((void *)table, TABLE_SIZE);
}

/* zlib's CRC-32, which Python has built in. */
static uint32_t crc_of(const char *text) {
  uint32_t crc = ~0u;
  while (*text) crc = crc >> 8 ^ crc_steps[(crc ^ (uint8_t)*text++) & 0xff];
  return ~crc;
}

uint64_t hash_text(const char *text) {
  uint64_t hash = 0xcbf29ce484222325;
  while (*text) hash = (hash ^ (uint8_t)*text++) * 0x100000001b3;
  return hash ^ hash >> 32;
}

static char *put_hex(char *out, uint64_t number, int least_digits) {
  int digits = least_digits;
  while (digits < 16 && number >> 4 * digits) digits++;
  while (digits--) *out++ = "0123456789abcdef"[number >> 4 * digits & 15];
  return out;
}

static uint64_t nanoseconds(struct timespec time) {
  return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The kind is stored last, so that a process that is killed halfway leaves a note that counts as withdrawn. */
static char *append(enum note kind, const char *detail, size_t detail_size, const char *path) {
  static char nowhere;
  size_t path_size = strlen(path) + 1, size = 2 + detail_size + path_size;
  if (notes->overflowed) return &nowhere;
  size_t start = __atomic_fetch_add(&notes->used, (uint32_t)size, __ATOMIC_SEQ_CST);
  if (start + size > room) return notes->overflowed = 1, &nowhere;
  char *text = notes->text + start;
  text[0] = NOTE_WITHDRAWN;
  memcpy(text + 1, detail, detail_size);
  text[1 + detail_size] = ':';
  memcpy(text + 2 + detail_size, path, path_size);
  __atomic_store_n(text, (char)kind, __ATOMIC_SEQ_CST);
  return text;
}

static void set_read_bit(const char *name) {
  uint32_t bit = crc_of(name) % READ_BITS;
  __atomic_fetch_or(&notes->read[bit / 8], (uint8_t)(1 << bit % 8), __ATOMIC_SEQ_CST);
}

char *note(enum note kind, const char *path, const struct stat *status) {
  char detail[5 * 17], *end = detail;
  if (status) {
    const uint64_t fields[] = {status->st_ino, (uint64_t)status->st_size, nanoseconds(status->st_mtim),
                               nanoseconds(status->st_ctim), status->st_mode};
    for (size_t i = 0; i < 5; i++) {
      if (i) *end++ = ',';
      end = put_hex(end, fields[i], 1);
    }
  }
  if (kind == NOTE_READ || kind == NOTE_EXEC) set_read_bit(path);
  if (kind == NOTE_EXEC) set_read_bit(strrchr(path, '/') + 1);
  if (kind == NOTE_REMOVE_DIRECTORY) __atomic_fetch_add(&notes->removed_directories, 1, __ATOMIC_RELAXED);
  return append(kind, detail, (size_t)(end - detail), path);
}

void note_link(const char *path, const char *text) {
  char detail[2 * PATH_MAX], *end = detail;
  while (*text) end = put_hex(end, (uint8_t)*text++, 2);
  append(NOTE_LINK, detail, (size_t)(end - detail), path);
}

bool notes_overflowed(void) { return notes->overflowed; }

unsigned directory_generation(void) { return __atomic_load_n(&notes->removed_directories, __ATOMIC_RELAXED); }

bool lies_under(const char *path, const char *directory) {
  size_t size = strlen(directory);
  return !strncmp(path, directory, size) && (path[size] == '/' || !path[size]);
}

const char *first_of(enum list list) {
  const char *entry = guarded;
  for (enum list at = GUARDED_DIRECTORIES; at < list; entry += strlen(entry) + 1) at += !*entry;
  return entry;
}

bool is_listed(enum list list, const char *path) {
  for (const char *pattern = first_of(list); *pattern; pattern += strlen(pattern) + 1)
    if (!fnmatch(pattern, path, 0)) return true;
  return false;
}

bool is_guarded(const char *path) {
  for (const char *directory = guarded; *directory; directory += strlen(directory) + 1)
    if (lies_under(path, directory)) return true;
  return false;
}

uint8_t marks_of(const char *path) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  /* Each slot looked at costs a page fault, and most reads are of system headers. */
  return table->has_outsiders || is_guarded(path) ? table->slots[crc_of(path) % TABLE_SLOTS] : 0;
}

bool owners_must_ask(void) { return table->owners_must_ask; }

bool leases_work(void) { return !table->leases_mislead; }
