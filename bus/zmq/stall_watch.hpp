#pragma once

#include <map>

#include "codec/base/units.hpp"

namespace jobstream::bus {

/// What the kernel still holds of all that was written to a connection. For a Unix socket it includes overhead.
int undelivered_bytes(int fd);

/// Cuts off Unix socket connections whose peer has stopped reading, as TCP_USER_TIMEOUT does for TCP.
class StallWatch {
 public:
  explicit StallWatch(Millis patience) : patience_(patience) {}

  void add(int fd) { connections_[fd] = {}; }
  void remove(int fd) { connections_.erase(fd); }
  /// Call it several times within the patience.
  void check(Instant now);

 private:
  struct Connection {
    int undelivered_bytes = 0;
    Instant unchanged_since{};
    /// The send buffer's usual size while it is made smaller, and otherwise 0.
    int usual_buffer_bytes = 0;
  };

  Millis patience_;
  std::map<int, Connection> connections_;
};

}  // namespace jobstream::bus
