#pragma once

#include <functional>

#include "sidecar/core/model/clock.hpp"
#include "sidecar/core/model/session.hpp"

namespace jobstream::core {

/// How long ago a connection last received a byte, if that is known.
using SilenceProbe = std::function<std::optional<Millis>(ConnectionId)>;

/// Tells a connection that a long request is crossing from one that is silent. Other requests do not count here,
/// because each speaks only for its own session, and several sessions may share a connection.
class Arrivals {
 public:
  Arrivals(const Clock& clock, SilenceProbe probe) : clock_(clock), probe_(std::move(probe)) {}

  void on_request(ConnectionId connection) {
    Inbound& inbound = connections_[connection];
    // A request that is whole so soon after it was noticed had merely not been read yet.
    if (inbound.noticed_at < clock_.now() - probe_precision) inbound.long_request_at = clock_.now();
    inbound = {.request_at = clock_.now(), .long_request_at = inbound.long_request_at};
  }

  /// Whether a byte of a long request has arrived within that time.
  bool was_busy_within(Millis time, ConnectionId connection) {
    const Instant busy_at = last_busy_at(connection);
    return busy_at != Instant() && clock_.since(busy_at) < time;
  }

  /// When a byte of a long request was last seen to arrive. It costs a system call, so ask only about a late peer.
  Instant last_busy_at(ConnectionId connection) {
    const auto found = connections_.find(connection);
    if (!probe_ || found == connections_.end()) return {};
    Inbound& inbound = found->second;
    const Instant now = clock_.now();
    const auto silence = std::exchange(inbound.probed_at, now) == now ? std::nullopt : probe_(connection);
    if (silence && now - *silence > inbound.request_at + probe_precision) {
      inbound.noticed_at = std::min(inbound.noticed_at, now);
      inbound.partial_at = now - *silence;
    }
    return std::max(inbound.partial_at, inbound.long_request_at);
  }

 private:
  /// The kernel counts in ticks, and the core's clock is read once a turn.
  static constexpr Millis probe_precision{50};

  struct Inbound {
    /// When the last request was whole, and the last long one.
    Instant request_at{};
    Instant long_request_at{};
    Instant probed_at{};
    /// When the unfinished request was first noticed, and when its last known byte came.
    Instant noticed_at = never;
    Instant partial_at{};
  };

  const Clock& clock_;
  SilenceProbe probe_;
  /// The server's IDs are descriptors, which are used again, so this grows no larger than the most that were open.
  absl::flat_hash_map<ConnectionId, Inbound> connections_;
};

}  // namespace jobstream::core
