/* The format of a running make's transcript, which holds what each $(shell), `!=`, $(wildcard) and small file gave.
 *
 * inkdry learns a makefile's rules by having a second make read it. That one takes its answers from the transcript, so
 * that no command runs twice and both see the same rules. The transcript is a memfd of the running make, and holds
 * entries end to end. */
#ifndef INKDRY_TRANSCRIPT_FORMAT_H
#define INKDRY_TRANSCRIPT_FORMAT_H

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#define EXPORTED __attribute__((visibility("default")))
#define TRANSCRIPT_NAME "inkdry-transcript"

struct __attribute__((packed)) entry {
  uint64_t key;
  int32_t status; /* as from wait, the result of glob, or the errno of fopen */
  uint32_t size;  /* of what follows: output, a file's content, or names that each end in NUL */
};

enum question { ASKED_SHELL = 1, ASKED_FILE, ASKED_WILDCARD };

/* GNU Make's interface for loaded objects. */
extern char *gmk_expand(const char *text) __attribute__((weak));
extern void gmk_free(char *text) __attribute__((weak));

static inline size_t count_of(char *const *words) {
  size_t count = 0;
  while (words[count]) count++;
  return count;
}

static inline uint64_t hash_text(uint64_t hash, const char *text) {
  do hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
  while (*text++);
  return hash;
}

/* The target whose recipe or prerequisites make is expanding, if any. The caller gives it to gmk_free. */
static inline char *current_target(void) { return gmk_expand("$(value @)"); }

static inline uint64_t key_of(enum question question, char *const *words) {
  char *target = current_target();
  uint64_t key = hash_text(0xcbf29ce484222325 + question, target);
  gmk_free(target);
  while (*words) key = hash_text(key, *words++);
  return key;
}

typedef int glob_function(const char *, int, int (*)(const char *, int), glob_t *);

/* glibc 2.27 changed what glob asks of its caller, so a program must get the version that it was linked with. */
static inline glob_function *real_glob(void) {
  static glob_function *found;
  if (found) return found;
  const struct link_map *program = _r_debug.r_map;
  uintptr_t names = 0, size = 0;
  for (const ElfW(Dyn) *tag = program->l_ld; tag->d_tag != DT_NULL; tag++) {
    if (tag->d_tag == DT_STRTAB) names = tag->d_un.d_ptr + (tag->d_un.d_ptr < program->l_addr ? program->l_addr : 0);
    if (tag->d_tag == DT_STRSZ) size = tag->d_un.d_val;
  }
  if (!memmem((void *)names, size, "GLIBC_2.27", sizeof "GLIBC_2.27"))
    found = dlvsym(RTLD_NEXT, "glob", "GLIBC_2.2.5") ?: dlvsym(RTLD_NEXT, "glob", "GLIBC_2.17");
  if (!found) found = dlsym(RTLD_NEXT, "glob");
  return found;
}

#endif
