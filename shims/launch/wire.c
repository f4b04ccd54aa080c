#include "wire.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
  struct cmsghdr header;
  char space[CMSG_SPACE(sizeof(int) * MESSAGE_FDS)];
};

void *grow(void *memory, size_t size) {
  memory = realloc(memory, size);
  if (memory) return memory;
  fputs("inkdry-launch: out of memory\n", stderr);
  _exit(71);
}

void put(struct message *message, const char *field) {
  size_t size = strlen(field) + 1;
  if (message->size + size > message->capacity) {
    message->capacity = 2 * (message->size + size) + 256;
    message->data = grow(message->data, message->capacity);
  }
  memcpy(message->data + message->size, field, size);
  message->size += size;
}

void put_number(struct message *message, long long number) {
  char text[24];
  snprintf(text, sizeof text, "%lld", number);
  put(message, text);
}

void put_list(struct message *message, char *const *list) {
  long long count = 0;
  while (list[count]) count++;
  put_number(message, count);
  while (*list) put(message, *list++);
}

char *take(struct message *message) {
  static char nothing[1];
  if (message->taken >= message->size) return nothing;
  char *field = message->data + message->taken;
  message->taken += strlen(field) + 1;
  return field;
}

long long take_number(struct message *message) { return strtoll(take(message), NULL, 10); }

char **take_list(struct message *message) {
  size_t count = (size_t)take_number(message);
  if (count > message->size) count = 0;
  char **list = grow(NULL, (count + 1) * sizeof *list);
  for (size_t i = 0; i < count; i++) list[i] = take(message);
  list[count] = NULL;
  return list;
}

static bool send_rest(int socket, const char *data, size_t size) {
  while (size) {
    ssize_t sent = send(socket, data, size, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) data += sent, size -= (size_t)sent;
  }
  return true;
}

bool send_message(int socket, struct message *message) {
  uint32_t head[2] = {(uint32_t)message->size, message->type};
  struct iovec parts[2] = {{head, sizeof head}, {message->data, message->size}};
  struct msghdr packet = {.msg_iov = parts, .msg_iovlen = 2};
  union rights rights;
  if (message->fd_count) {
    size_t size = sizeof(int) * (size_t)message->fd_count;
    memset(&rights, 0, sizeof rights);
    rights.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(rights.space + CMSG_LEN(0), message->fds, size);
    packet.msg_control = &rights;
    packet.msg_controllen = CMSG_SPACE(size);
  }
  ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) - (ssize_t)sizeof head;
  bool whole = sent >= 0 &&
               ((size_t)sent == message->size || send_rest(socket, message->data + sent, message->size - (size_t)sent));
  free(message->data);
  message->data = NULL;
  message->size = message->capacity = 0;
  return whole;
}

bool receive_message(int socket, struct message *message) {
  uint32_t head[2];
  union rights rights;
  struct iovec part = {head, sizeof head};
  struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
  *message = (struct message){0};
  if (TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_WAITALL | MSG_CMSG_CLOEXEC)) != sizeof head) return false;
  if (head[0] > MESSAGE_LIMIT || packet.msg_flags & MSG_CTRUNC) return false;
  if (packet.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS) {
    message->fd_count = (int)((rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int));
    memcpy(message->fds, rights.space + CMSG_LEN(0), sizeof(int) * (size_t)message->fd_count);
  }
  message->type = head[1];
  message->data = grow(NULL, head[0] + 1);
  message->data[head[0]] = 0;
  while (message->size < head[0]) {
    ssize_t got = TEMP_FAILURE_RETRY(recv(socket, message->data + message->size, head[0] - message->size, 0));
    if (got <= 0) return false;
    message->size += (size_t)got;
  }
  return true;
}
