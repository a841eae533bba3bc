#pragma once

#include <optional>
#include <string>

#include "bus/zmq/socket.hpp"

namespace jobstream::bus {

/// Asks a listener for its security mechanism. libzmq hangs up on a peer that names another mechanism, often before it
/// has written out its own. So the probe sends only the start of a ZMTP greeting, which a listener must answer in full.
class MechanismProbe {
 public:
  enum class Mechanism : std::uint8_t { null, curve, other };

  /// `stream` is a ZMQ_STREAM socket with one connection. Returns nothing until the listener has named its mechanism.
  std::optional<Mechanism> advance(Socket& stream);

 private:
  bool has_asked_ = false;
  std::string greeting_;
};

}  // namespace jobstream::bus
