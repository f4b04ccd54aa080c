/* Works out what each trapped call reads and writes. */
#ifndef INKDRY_CALLS_H
#define INKDRY_CALLS_H

#include <linux/seccomp.h>

#include "access.h"

enum verdict try_call(const struct seccomp_data *, struct attempt *);

void build_tool_answered(pid_t);
/* Why some of the action could not be watched, or "". */
const char *unwatched_reason(void);

#endif
