/* What the coordinator has told a launcher to run, and the descriptors that go with it. */
#ifndef INKDRY_ORDERS_H
#define INKDRY_ORDERS_H

#include <stdbool.h>

struct orders {
  char **argv;
  const char *program; /* only for a setuid program, which runs with no filter and no coordinator */
  const char *token;   /* the action's name at the coordinator */
  const char *socket;  /* the coordinator's address */
  const char *journal; /* where to say how the command ended, if the coordinator is lost */
  const char *kind;    /* of command: "compile", "custom" and so on */
  char **outputs;      /* those that the action declares */
  char **granted;      /* the files that it may create without asking */
  bool fixed_addresses;
  bool is_step;    /* the command is a shell that sources the step script */
  bool is_wrapper; /* `inkdry run` around a script: builds inside it are not nested in it */
  int coordinator, notes, table;
  int proxy; /* a socket to the launcher that this one stands in for, or -1 */
};

#endif
