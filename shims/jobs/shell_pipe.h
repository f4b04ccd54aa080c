/* Tells a $(shell) from a job: it is the one kind of process whose output make sends into a pipe of its own.
 *
 * This takes the place of functions of the C library, so only one file of each library includes it. */
#include <spawn.h>
#include <unistd.h>

#include "transcript_format.h"

static int last_pipe[2] = {-1, -1};
static bool is_shell_next; /* the process that make is preparing to spawn */

EXPORTED int pipe(int ends[2]) {
  if (pipe2(ends, 0)) return -1;
  memcpy(last_pipe, ends, sizeof last_pipe);
  return 0;
}

EXPORTED int posix_spawn_file_actions_init(posix_spawn_file_actions_t *actions) {
  __typeof__(posix_spawn_file_actions_init) *real = dlsym(RTLD_NEXT, "posix_spawn_file_actions_init");
  is_shell_next = false;
  return real(actions);
}

EXPORTED int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int from, int to) {
  __typeof__(posix_spawn_file_actions_adddup2) *real = dlsym(RTLD_NEXT, "posix_spawn_file_actions_adddup2");
  if (gmk_expand && to == STDOUT_FILENO && from == last_pipe[1]) {
    is_shell_next = true;
    last_pipe[1] = -1; /* its number will be used again */
  }
  return real(actions, from, to);
}
