/* Feeds the launcher's message reader with noise, and with sound messages that have a few bytes changed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../../shims/launch/wire.h"

int main(void) {
  int accepted = 0;
  for (int round = 0; round < 20000; round++) {
    int pair[2];
    char bytes[64] = "\x18\0\0\0R\0\0\0"
                     "2\0cc\0-c\0"
                     "1\0A=b\0token\0"
                     "999";
    for (int changes = rand() % 6; changes; changes--)
      bytes[rand() % 40] = (char)(rand() % 3 ? rand() : "0-9"[rand() % 4]);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) || write(pair[0], bytes, (size_t)rand() % sizeof bytes) < 0) return 1;
    close(pair[0]);
    struct message message;
    if (receive_message(pair[1], &message)) {
      accepted++;
      for (int lists = 0; lists < 3; lists++) {
        char **list = take_list(&message);
        for (char **word = list; *word; word++)
          if (strlen(*word) > message.size) return 1;
        free(list);
      }
    }
    free(message.data);
    close(pair[1]);
  }
  printf("%d\n", accepted);
  return 0;
}
