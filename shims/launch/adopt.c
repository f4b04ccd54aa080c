#include "adopt.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>

#include "../shared.h"
#include "filter.h"
#include "process.h"

bool is_unconfined(pid_t caller) {
  static const char *const links[] = {"root", "ns/mnt", "ns/user", "ns/net", "ns/pid", "ns/uts", "ns/ipc"};
  static const char *const labels[] = {"Uid:", "Gid:", "CapEff:"};
  char theirs[PATH_MAX], ours[PATH_MAX];
  for (size_t i = 0; i < sizeof links / sizeof *links; i++) {
    read_process_link(caller, links[i], theirs);
    read_process_link(getpid(), links[i], ours);
    if (strcmp(theirs, ours)) return false;
  }
  for (size_t i = 0; i < sizeof labels / sizeof *labels; i++)
    if (status_field(caller, labels[i]) != status_field(getpid(), labels[i])) return false;
  return status_field(caller, "Seccomp_filters:") <= status_field(getpid(), "Seccomp_filters:") + 1;
}

int offer_adoption(int listener, uint64_t call, pid_t caller) {
  int pair[2];
  if (!is_unconfined(caller) || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)) return -EPERM;
  int theirs = add_descriptor(listener, call, pair[1]);
  if (theirs >= 0 && !fork()) {
    detach_descriptors(pair[0]);
    execl("/proc/self/exe", "inkdry-launch", "--adopt", (char *)NULL);
    _exit(127);
  }
  close(pair[0]);
  close(pair[1]);
  return theirs < 0 ? -EPERM : theirs;
}
