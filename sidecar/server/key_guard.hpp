#pragma once

#include "bus/zmq/listener.hpp"
#include "sidecar/server/access.hpp"
#include "sidecar/server/log.hpp"
#include "sidecar/server/metrics.hpp"
#include "sidecar/server/silent_connections.hpp"

namespace jobstream::server {

/// The part of a sidecar that only keys need. It keeps Access in step with the authorized-keys file, and counts and
/// logs the peers that are refused.
class KeyGuard {
 public:
  /// Throws std::invalid_argument if the file is unusable.
  KeyGuard(std::string authorized_keys_file, Access& access, ServerCounters& counters);

  bus::Listener::Options listener_options(const std::string& secret_key_file);
  /// Call it a few times a second. Returns whether the keys have changed.
  bool check(Instant now);

 private:
  void use(AuthorizedKeys keys);
  void note_rejection(const std::string& reason, std::string_view detail);

  KeyFileWatcher key_file_;
  Access& access_;
  ServerCounters& counters_;
  SilentConnections silent_connections_;
  std::map<std::string, log::Throttle> throttles_by_reason_;
};

}  // namespace jobstream::server
