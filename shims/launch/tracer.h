/* Mends two side effects of the filter with ptrace, for the few processes that meet them. On x86-64 only.
 *
 * A trapped call waits for the launcher, and a signal can end that wait. If its handler lacks SA_RESTART, the call then
 * fails with EINTR, which a stat or the open of a regular file never does plainly. So a process that installs such a
 * handler is traced. It stops only at signals, where the launcher has an interrupted trapped call restarted.
 *
 * The filter needs no_new_privs, under which a setuid program gains nothing. So its exec is turned into that of a
 * launcher, which has the program run outside the filter. */
#ifndef INKDRY_TRACER_H
#define INKDRY_TRACER_H

#include <linux/seccomp.h>
#include <stdbool.h>
#include <sys/types.h>

/* The kernel's own result for a call that is made again once a signal or a tracer has had its turn. */
enum { RESTART = -513 };

/* Traces a thread's process, and the copies that it forks, until they exec. */
void trace_signals(pid_t thread);
/* Takes each stop that `waitpid` reports. */
void resume_traced(pid_t thread, int status);

/* A thread can have one tracer, and a debugger or LeakSanitizer comes first. These two return whether the call is
 * answered. */
bool make_way_for_tracer(int listener, const struct seccomp_notif *ptrace_call);
bool divert_exec(int listener, const struct seccomp_notif *execve_call, const char *program);

#endif
