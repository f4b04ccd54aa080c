/* Calls that the filter lets pass, for code inside the action that takes its own notes.
 *
 * They carry a cookie in the sixth argument, which none of them uses. The register is cleared afterwards, or a later
 * call by the program could carry the cookie too. */
#ifndef INKDRY_UNTRAPPED_H
#define INKDRY_UNTRAPPED_H

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define COOKIE 0x696e6b2d64727921UL

static inline int untrapped(long number, const char *path, long third, long fourth) {
#if defined(__x86_64__)
  long result = number;
  register long r10 __asm__("r10") = fourth;
  __asm__ volatile("movabsq %[cookie], %%r9\n\tsyscall\n\txorl %%r9d, %%r9d"
                   : "+a"(result)
                   : "D"((long)AT_FDCWD), "S"(path), "d"(third), "r"(r10), [cookie] "i"(COOKIE)
                   : "rcx", "r9", "r11", "memory", "cc");
#else
  register long result __asm__("x0") = AT_FDCWD, x1 __asm__("x1") = (long)path, x2 __asm__("x2") = third;
  register long x3 __asm__("x3") = fourth, x8 __asm__("x8") = number;
  __asm__ volatile("ldr x5, =%c[cookie]\n\tsvc 0\n\tmov x5, xzr"
                   : "+r"(result)
                   : "r"(x1), "r"(x2), "r"(x3), "r"(x8), [cookie] "i"(COOKIE)
                   : "x5", "memory");
#endif
  if (result >= 0) return (int)result;
  errno = (int)-result;
  return -1;
}

static inline int untrapped_open(const char *path, int flags) { return untrapped(SYS_openat, path, flags, 0); }

static inline int untrapped_stat(const char *path, struct stat *status, int flags) {
  return untrapped(SYS_newfstatat, path, (long)status, flags);
}

#endif
