// The protocol's vocabulary: its limits, and the words that travel as strings.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "jobstream/key.hpp"

namespace jobstream {

using Millis = std::chrono::milliseconds;
/// Whoever owns a clock hands these to the state machines, which never read one.
using Instant = std::chrono::steady_clock::time_point;
inline constexpr Instant never = Instant::max();

inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = 1024 * kibibyte;

}  // namespace jobstream

namespace jobstream::codec {

inline constexpr std::uint64_t protocol_version = 1;
inline constexpr std::string_view default_namespace = "default";
inline constexpr std::string_view empty_map = "\x80";

inline constexpr std::size_t max_envelope_frames = 8;
inline constexpr std::size_t max_envelope_bytes = 8 * kibibyte;
inline constexpr std::size_t max_name_bytes = 128;
inline constexpr std::size_t max_label_bytes = 255;
inline constexpr std::size_t max_worker_name_bytes = 1024;
inline constexpr std::size_t max_tenants = 256;
inline constexpr std::size_t max_fetched_variables = 1024;
inline constexpr std::size_t max_unanswered_requests = 64;
inline constexpr std::size_t batch_bytes = 64 * kibibyte;
inline constexpr std::uint32_t default_capacity = 32;
inline constexpr std::uint32_t max_slots = 65'536;
inline constexpr int max_request_depth = 128;
/// Variables sit inside a request's map, its list and an item.
inline constexpr int max_variables_depth = max_request_depth - 3;
/// A push wraps them in two more levels than the offer did.
inline constexpr int max_push_depth = max_request_depth + 2;
inline constexpr Millis max_lease = std::chrono::days(365);
inline constexpr Millis max_reclaim = std::chrono::hours(1);
inline constexpr Millis max_session_timeout = std::chrono::minutes(10);

/// The frames before a body, routing ID first.
using Envelope = std::vector<std::string>;

enum class Role : std::uint8_t { gateway, broker, operator_ };

enum class Op : std::uint8_t {
  hello,
  heartbeat,
  bye,
  add_worker,
  remove_worker,
  remove_workers,
  complete,
  fail,
  release,
  extend,
  reclaim,
  find_workers,
  offer,
  cancel,
  status,
  find_job,
  evict,
  drain,
  unknown,
};

enum class Code : std::uint8_t {
  ok,
  malformed,
  invalid,
  unknown_op,
  unsupported_version,
  missing_identity,
  unknown_namespace,
  unknown_session,
  unknown_worker,
  forbidden,
  worker_conflict,
  limit_exceeded,
  draining,
};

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

/// Each enumeration's wire names, in its order.
template <class Enum>
inline constexpr std::array<std::string_view, 0> names{};
template <>
inline constexpr auto names<Role> = std::to_array<std::string_view>({"gateway", "broker", "operator"});
template <>
inline constexpr auto names<Op> = std::to_array<std::string_view>(
    {"hello", "heartbeat", "bye", "add_worker", "remove_worker", "remove_workers", "complete", "fail", "release",
     "extend", "reclaim", "find_workers", "offer", "cancel", "status", "find_job", "evict", "drain", "unknown"});
template <>
inline constexpr auto names<Code> = std::to_array<std::string_view>(
    {"ok", "malformed", "invalid", "unknown_op", "unsupported_version", "missing_identity", "unknown_namespace",
     "unknown_session", "unknown_worker", "forbidden", "worker_conflict", "limit_exceeded", "draining"});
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

template <class Enum>
constexpr std::size_t index_of(Enum value) {
  return static_cast<std::size_t>(value);
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return names<Enum>[index_of(value)];
}

template <class Enum>
constexpr std::optional<Enum> parse_enum(std::string_view name) {
  for (std::size_t index = 0; index < names<Enum>.size(); ++index) {
    if (names<Enum>[index] == name) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

/// A peer's mistake, on its way to becoming an error reply. Whoever throws it has changed nothing.
class Refusal : public std::runtime_error {
 public:
  Refusal(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] Code code() const { return code_; }

 private:
  Code code_;
};

/// A key whose text lives elsewhere.
struct KeyView {
  std::uint64_t number = 0;
  std::string_view text{};

  [[nodiscard]] static KeyView of(const Key& key) { return {key.number(), key.text()}; }
  [[nodiscard]] Key to_key() const { return text.empty() ? Key(number) : Key(std::string(text)); }

  friend auto operator<=>(const KeyView&, const KeyView&) = default;  // NOLINT(modernize-use-nullptr): see Key
};

inline std::string topic_of(std::string_view space, std::string_view gateway, std::string_view epoch) {
  return "jobs/" + std::string(space) + '/' + std::string(gateway) + '/' + std::string(epoch) + '/';
}

}  // namespace jobstream::codec
