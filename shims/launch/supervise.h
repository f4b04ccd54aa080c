/* Runs one command under the filter, and serves its trapped calls until it ends. */
#ifndef INKDRY_SUPERVISE_H
#define INKDRY_SUPERVISE_H

#include "orders.h"

/* Returns the command's wait status. */
int supervise(const struct orders *);

#endif
