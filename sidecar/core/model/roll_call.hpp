// Who could be running a broker's jobs, and who has said so. The class RollCalls keeps all of this.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>

#include "codec/messages/protocol.hpp"
#include "codec/messages/roster.hpp"

namespace jobstream::core {

/// Stands for a gateway's name, and is the same at every sidecar.
using NameHash = std::uint64_t;

/// Lasts from a broker's `hello` until no gateway can have an unreclaimed job of that broker. Its number is the serial
/// of the broker's session.
struct RollCall {
  /// What is known of another sidecar's gateways.
  struct Tally {
    /// The newest that anyone has shown.
    codec::Roster roster;
    /// Over the gateways that have answered with one of its rosters.
    std::uint64_t digest = 0;
  };

  /// Whether there is any sign that the broker had jobs at an earlier sidecar.
  [[nodiscard]] bool has_past() const { return has_again_offers || !tallies.empty(); }

  /// It ends then at the latest.
  Instant ends_at;
  absl::flat_hash_set<NameHash> awaited{};
  /// By the sidecar's instance.
  absl::flat_hash_map<std::uint64_t, Tally> tallies{};
  /// The gateways that count in a tally.
  absl::flat_hash_set<NameHash> tallied{};
  /// The broker has had a roster from this very sidecar.
  bool is_known_here = false;
  bool has_again_offers = false;
  /// The broker began here with fresh offers and no past, so it gets this sidecar's rosters already.
  bool began_here = false;
};

/// The gateways of a namespace: those with a session, and those that lost theirs so lately that they may only be cut
/// off.
struct Attendance {
  using Departures = std::multimap<Instant, NameHash>;

  /// Each with its place in `departures`, if it has no session.
  absl::flat_hash_map<NameHash, std::optional<Departures::iterator>> gateways;
  /// By when they are given up.
  Departures departures;
  std::uint64_t digest = 0;
  /// Until then, there may be gateways that have yet to find this sidecar.
  Instant young_until;
  /// While it is young: the brokers with a past that left before their roll call had ended.
  absl::flat_hash_set<std::string> abandoned_calls;
  /// As the clients were last told, and when they may be told again.
  codec::Roster roster;
  Instant next_roster_at;
  /// A gateway may have the only copy of a result, because the sidecar dropped its own, until then.
  Instant dropped_results_until;
};

}  // namespace jobstream::core
