#pragma once

#include <map>
#include <mutex>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/units.hpp"

namespace jobstream::server {

/// Tells a bare TCP health check from a peer that gave up its handshake. libzmq reports both alike, and has closed the
/// connection by then, so this keeps a copy of each new connection's descriptor until the peer has sent something.
/// A process has at most one, which must outlive the listeners.
class SilentConnections {
 public:
  SilentConnections();
  SilentConnections(const SilentConnections&) = delete;
  SilentConnections& operator=(const SilentConnections&) = delete;
  ~SilentConnections();

  /// For libzmq's I/O thread. It does nothing while no instance exists.
  static void on_accepted(int fd);
  /// Returns whether the peer never sent a byte.
  bool on_closed(int fd);
  /// Forgets the connections that have spoken.
  void sweep(Instant now);

 private:
  struct Connection {
    /// Unset for ipc, which checks no key, and if descriptors were scarce. Such a connection is taken to be silent.
    bus::Descriptor copy;
    Instant accepted_at;
  };

  std::mutex mutex_;
  /// A descriptor may be used again before we hear that it was closed. The oldest comes first.
  std::multimap<int, Connection> connections_;
};

}  // namespace jobstream::server
