// Time and sizes.
#pragma once

#include <chrono>
#include <cstddef>

namespace jobstream {

using Millis = std::chrono::milliseconds;
/// Whoever owns a clock hands these to the state machines, which never read one.
using Instant = std::chrono::steady_clock::time_point;
inline constexpr Instant never = Instant::max();

inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = 1024 * kibibyte;

}  // namespace jobstream
