#pragma once

#include <optional>

#include "codec/base/units.hpp"
#include "codec/msgpack/buffer.hpp"

namespace jobstream::bus {

/// A client's connections to one sidecar: real sockets, or a simulated network. Whatever arrives, or goes wrong, is
/// reported to the Session later, never from inside these calls.
class Wire {
 public:
  Wire() = default;
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  virtual ~Wire() = default;

  /// Makes a new command connection, and sends `hello` on it.
  virtual void dial(codec::Buffer hello) = 0;
  /// `worker_id` is empty unless the command acts on a worker.
  virtual void send(std::string_view worker_id, codec::Buffer body) = 0;
  virtual void subscribe(const std::string& push_endpoint, const std::string& topic) = 0;

  /// Stops listening to the connections. With `keep_open` they stay up until close_abandoned(), so that the sidecar
  /// ends the old session only when the next one replaces it, a round trip before that one reclaims its jobs.
  virtual void abandon(bool keep_open) = 0;
  virtual void close_abandoned() = 0;

  /// How long ago each connection last received a byte, even of an unfinished message, if that is known.
  [[nodiscard]] virtual std::optional<Millis> command_silence() const { return std::nullopt; }
  [[nodiscard]] virtual std::optional<Millis> push_silence() const { return std::nullopt; }
};

}  // namespace jobstream::bus
