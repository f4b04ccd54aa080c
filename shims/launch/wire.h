/* Messages: a 32-bit size, a 32-bit type, then fields that each end in a NUL. launcher/live/ipc/protocol.py lists them.
 */
#ifndef INKDRY_WIRE_H
#define INKDRY_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MESSAGE_FDS = 250, MESSAGE_LIMIT = 64 << 20 };

struct message {
  uint32_t type;
  char *data;
  size_t size, capacity, taken;
  int fds[MESSAGE_FDS];
  int fd_count;
};

void *grow(void *memory, size_t size);

void put(struct message *, const char *field);
void put_number(struct message *, long long);
void put_list(struct message *, char *const *list);

/* Past the end of a message these give "", 0 and an empty list. What they return points into the message. */
char *take(struct message *);
long long take_number(struct message *);
char **take_list(struct message *);

/* Sending frees the message's fields. Received descriptors are close-on-exec. */
bool send_message(int socket, struct message *);
bool receive_message(int socket, struct message *);

#endif
