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
};

enum class Returned : std::uint8_t { full, attempts_exhausted, too_large, yielded, cancelled, draining };

enum class EventKind : std::uint8_t { activated, requeued, completed, failed, returned, unknown };

template <>
inline constexpr auto names<Ending> = std::to_array<std::string_view>({"deadline", "released", "bye", "replaced",
                                                                       "heartbeats_missed", "disconnected", "slow",
                                                                       "evicted", "key_removed", "namespace_closed",
                                                                       "shutdown"});
template <>
inline constexpr auto names<Returned> = std::to_array<std::string_view>({"full", "attempts_exhausted", "too_large",
                                                                         "yielded", "cancelled", "draining"});
template <>
inline constexpr auto names<EventKind> = std::to_array<std::string_view>({"activated", "requeued", "completed",
                                                                          "failed", "returned", "unknown"});

inline std::string topic_of(std::string_view space, std::string_view gateway, std::string_view epoch) {
  return "jobs/" + std::string(space) + '/' + std::string(gateway) + '/' + std::string(epoch) + '/';
}

}  // namespace jobstream::codec
