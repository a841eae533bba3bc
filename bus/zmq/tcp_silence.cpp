#include "bus/zmq/tcp_silence.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace jobstream::bus {

std::optional<Millis> tcp_silence(int fd) {
  tcp_info info{};
  socklen_t size = sizeof info;
  // A sandbox such as gVisor leaves the receiver's fields at 0, which must not pass for a byte just now.
  if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 || info.tcpi_rcv_mss == 0) return std::nullopt;
  return Millis(info.tcpi_last_data_recv);
}

}  // namespace jobstream::bus
