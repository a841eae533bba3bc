#include "bus/zmq/stall_watch.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

namespace jobstream::bus {
namespace {

bool is_writable(int fd) {
  pollfd entry{fd, POLLOUT, 0};
  return poll(&entry, 1, 0) != 0;
}

int send_buffer_bytes(int fd) {
  int bytes = 0;
  socklen_t size = sizeof bytes;
  getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, &size);
  return bytes;
}

void set_send_buffer_bytes(int fd, int bytes) {
  const int half = bytes / 2;  // the kernel doubles it
  setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &half, sizeof half);
}

}  // namespace

int undelivered_bytes(int fd) {
  int bytes = 0;
  ioctl(fd, TIOCOUTQ, &bytes);
  return bytes;
}

void StallWatch::check(Instant now) {
  for (auto& [fd, connection] : connections_) {
    const int bytes = is_writable(fd) ? 0 : undelivered_bytes(fd);
    if (bytes == 0 || bytes != connection.undelivered_bytes) {
      if (connection.usual_buffer_bytes != 0) set_send_buffer_bytes(fd, connection.usual_buffer_bytes);
      connection = {bytes, now};
    } else if (connection.usual_buffer_bytes == 0) {
      // A slow reader's buffer may also be just as full at every look. A smaller one cannot fill up as far again.
      connection.usual_buffer_bytes = send_buffer_bytes(fd);
      set_send_buffer_bytes(fd, bytes / 2);
    } else if (now - connection.unchanged_since >= patience_) {
      shutdown(fd, SHUT_RDWR);
    }
  }
}

}  // namespace jobstream::bus
