/* Which build this command belongs to, and the way to that build's coordinator. */
#ifndef INKDRY_BUILD_H
#define INKDRY_BUILD_H

#include <limits.h>
#include <stdbool.h>

#include "process.h"

enum { SOCKET_PATH = 108, TICKET_SIZE = 160 };

struct build {
  bool configuring;            /* CMake is running a check, which is no part of any build */
  const char *worker;          /* "node" or "remote" for a job that came from another machine, and otherwise NULL */
  pid_t job;                   /* the ancestor, or this process, that the nearest build tool started */
  struct process nearest, top; /* build tools; pid 0 where there is none */
  char directory[PATH_MAX];
  char socket[SOCKET_PATH];
};

void find_build(struct build *);
/* On a worker there is no build, only the place for the log. */
void be_worker(struct build *, const char *way, const char *place);

/* These return a socket, or -1. The first starts the coordinator if need be. */
int reach_coordinator(struct build *);
int connect_to(const char *path);

bool guard_is_strict(void);
bool guard_only_reports(void);
/* Says that inkdry cannot watch this command: once a build, or every time if the command is to fail for it. */
void warn_unchecked(const char *socket, const char *reason);

#endif
