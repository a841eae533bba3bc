// The protocol's fixed limits.
#pragma once

#include <cstdint>
#include <string_view>

#include "codec/base/units.hpp"

namespace jobstream::codec {

inline constexpr std::size_t max_envelope_frames = 8;
inline constexpr std::size_t max_envelope_bytes = 8 * kibibyte;
inline constexpr std::size_t max_name_bytes = 128;
inline constexpr std::size_t max_label_bytes = 255;
inline constexpr std::size_t max_worker_name_bytes = 1024;
inline constexpr std::size_t max_tenants = 256;
inline constexpr std::size_t max_fetched_variables = 1024;
inline constexpr std::size_t max_unanswered_requests = 64;
inline constexpr std::size_t batch_bytes = 64 * kibibyte;
/// For a gateway that asks. It holds the jobs of the library's largest request of offers.
inline constexpr std::size_t large_push_bytes = 384 * kibibyte;
inline constexpr std::uint32_t default_capacity = 32;
inline constexpr std::uint32_t max_slots = 65'536;
inline constexpr std::uint32_t max_peeked_jobs = 1024;
/// Of a progress value, and so of a checkpoint, as MessagePack.
inline constexpr std::size_t max_progress_bytes = 4 * kibibyte;
/// It leaves room for every reply and line of output that wraps one.
inline constexpr int max_progress_depth = 64;
inline constexpr std::string_view progress_rule = "4096 bytes of MessagePack at most, and nested 64 deep at most";
/// Of a whole sidecar, lifted ones included.
inline constexpr std::size_t max_controls = 10'000;
inline constexpr int max_request_depth = 128;
/// Variables sit inside a request's map, its list and an item.
inline constexpr int max_variables_depth = max_request_depth - 3;
/// A push wraps them in two more levels than the offer did.
inline constexpr int max_push_depth = max_request_depth + 2;
inline constexpr Millis max_lease = std::chrono::days(365);
inline constexpr Millis max_reclaim = std::chrono::hours(1);
inline constexpr Millis max_session_timeout = std::chrono::minutes(10);
inline constexpr Millis max_pause = std::chrono::days(365);

inline constexpr std::string_view rate_rule = "a number from 0.000001 to 1000000000";
constexpr bool is_rate(double per_second) { return per_second >= 1e-6 && per_second <= 1e9; }

}  // namespace jobstream::codec
