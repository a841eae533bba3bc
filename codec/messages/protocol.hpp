// The protocol's vocabulary: the words that travel as strings.
#pragma once

#include <string>
#include <vector>

#include "codec/base/key_view.hpp"
#include "codec/base/limits.hpp"
#include "codec/base/refusal.hpp"
#include "codec/messages/ops.hpp"

namespace jobstream::codec {

inline constexpr std::uint64_t protocol_version = 1;
inline constexpr std::string_view default_namespace = "default";

/// Tells one run of a key from the next, such as a retry from the failure before it. It is the same at every sidecar.
using RunId = std::uint32_t;
/// The run is not known, as with a peer that never names one.
inline constexpr RunId unknown_run = 0;

inline bool are_different(RunId one, RunId other) { return one != unknown_run && other != unknown_run && one != other; }

/// Jobs with a higher one go first.
using Priority = std::int32_t;

/// Orders the leaders of one broker name, across all sidecars.
using Term = std::uint64_t;
/// The name belongs to its sidecar alone.
inline constexpr Term no_term = 0;

/// What a peer supports beyond the first release. A session has those that both of its ends have.
struct Features {
  [[nodiscard]] bool any() const { return moves || confirmations || pulls || steering || folding || large_pushes; }

  /// Terms, roll calls and rosters.
  bool moves = false;
  /// A broker confirms each result, and a gateway keeps it until then.
  bool confirmations = false;
  /// `decline`, `peek` and `pull`.
  bool pulls = false;
  /// Priorities, concurrency keys, all tenants, controls, progress, and the times in final events.
  bool steering = false;
  /// A gateway may ask for a bare `ok` to be folded into its next push.
  bool folding = false;
  /// A push may have up to `large_push_bytes`.
  bool large_pushes = false;
};

/// The frames before a body, routing ID first.
using Envelope = std::vector<std::string>;

/// Why a lease or a session ended. The first two apply to leases alone.
enum class Ending : std::uint8_t {
  deadline,
  released,
  bye,
  replaced,
  heartbeats_missed,
  disconnected,
  slow,
  evicted,
  key_removed,
  namespace_closed,
  shutdown,
  deposed,
};

enum class Returned : std::uint8_t { full, attempts_exhausted, too_large, yielded, cancelled, draining };

enum class EventKind : std::uint8_t { activated, requeued, completed, failed, returned, progress, unknown };

/// What has become of a result that its gateway keeps.
enum class ResultState : std::uint8_t {
  /// The broker has confirmed it.
  stored,
  /// It went to a broker, and no confirmation will come.
  delivered,
  /// Its job was cancelled, or offered as another run.
  superseded,
  /// Its broker has no session at this sidecar. This is the only state that another can follow.
  kept,
};

/// How long a gateway keeps a result whose broker has no session.
inline constexpr Millis spare_result_lifetime = std::chrono::minutes(5);

template <>
inline constexpr auto names<ResultState> = std::to_array<std::string_view>({"stored", "delivered", "superseded",
                                                                            "kept"});
template <>
inline constexpr auto names<Ending> = std::to_array<std::string_view>({"deadline", "released", "bye", "replaced",
                                                                       "heartbeats_missed", "disconnected", "slow",
                                                                       "evicted", "key_removed", "namespace_closed",
                                                                       "shutdown", "deposed"});
template <>
inline constexpr auto names<Returned> = std::to_array<std::string_view>({"full", "attempts_exhausted", "too_large",
                                                                         "yielded", "cancelled", "draining"});
template <>
inline constexpr auto names<EventKind> = std::to_array<std::string_view>({"activated", "requeued", "completed",
                                                                          "failed", "returned", "progress", "unknown"});

inline std::string topic_of(std::string_view space, std::string_view gateway, std::string_view epoch) {
  return "jobs/" + std::string(space) + '/' + std::string(gateway) + '/' + std::string(epoch) + '/';
}

}  // namespace jobstream::codec
