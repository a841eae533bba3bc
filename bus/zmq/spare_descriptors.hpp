// Out of descriptors, libzmq aborts while it starts, and later reports that the peer cannot be reached.
#pragma once

#include <fcntl.h>

#include <string>

#include "bus/zmq/descriptor.hpp"

namespace jobstream::bus {

/// A connection takes four: its own, and one for each of three ZeroMQ sockets. The one before it may not be closed yet.
inline constexpr std::size_t descriptors_per_connection = 8;

/// How many more descriptors the process may open, up to `wanted`. It opens none, so no other thread runs short.
inline std::size_t count_spare_descriptors(std::size_t wanted) {
  std::size_t count = 0;
  // The lowest numbers are taken first, so the free ones are found soonest from the top.
  for (int fd = descriptor_limit() - 1; fd >= 0 && count < wanted; --fd) count += fcntl(fd, F_GETFD) < 0 ? 1U : 0U;
  return count;
}

inline std::string describe_descriptor_shortage() {
  return "this process is out of file descriptors (its limit on open files is " + std::to_string(descriptor_limit()) +
         ')';
}

}  // namespace jobstream::bus
