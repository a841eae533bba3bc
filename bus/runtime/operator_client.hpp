#pragma once

#include <memory>

#include "codec/base/units.hpp"
#include "codec/messages/control.hpp"
#include "jobstream/connection.hpp"
#include "jobstream/key.hpp"
#include "jobstream/value.hpp"

namespace jobstream::bus {

/// A sidecar has neither answered nor turned the client away, so more time might help.
class TimedOut : public Error {
 public:
  explicit TimedOut(const Error& error) : Error(error) {}
};

/// The I/O thread of any number of OperatorClients, so that each needs no more descriptors than its connection.
class OperatorLoop {
 public:
  /// `timeout` is how long a command waits for its answer, connecting included, and a drain for each sign of life.
  /// Without it, a sidecar that cannot be reached is given up in under two seconds.
  explicit OperatorLoop(Connection connection, std::optional<Millis> timeout = {});
  OperatorLoop(const OperatorLoop&) = delete;
  OperatorLoop& operator=(const OperatorLoop&) = delete;
  /// Waits for the sessions to say `bye`. The clients must be gone.
  ~OperatorLoop();

  /// How many clients the process has descriptors for. Making one more waits until another has gone.
  [[nodiscard]] std::size_t max_clients() const;

 private:
  friend class OperatorClient;
  struct Link;
  struct Engine;

  std::unique_ptr<Engine> engine_;
};

/// The operator role's commands at one sidecar, one at a time. Each throws Error if it is refused, or if the sidecar
/// does not answer in time.
class OperatorClient {
 public:
  OperatorClient(std::string_view endpoint, OperatorLoop& loop);
  OperatorClient(const OperatorClient&) = delete;
  OperatorClient& operator=(const OperatorClient&) = delete;
  ~OperatorClient();

  /// These return the reply's map.
  Variables status();
  Variables find_job(const Key& key);
  Variables evict(std::string_view gateway, std::optional<std::string_view> epoch);
  Variables control(const codec::ControlChange& change);
  Variables cancel_job(std::string_view broker, const Key& key);
  /// Returns once the sidecar has drained and gone. Throws Error if it falls silent instead.
  void drain();

  /// Throws Error if the sidecar that answered last is too old for control() and cancel_job().
  void require_steering() const;
  /// Tells the process that answered last from every other. An old sidecar does not say.
  [[nodiscard]] std::optional<std::uint64_t> instance() const;

 private:
  OperatorLoop::Engine& engine_;
  OperatorLoop::Link& link_;
};

}  // namespace jobstream::bus
