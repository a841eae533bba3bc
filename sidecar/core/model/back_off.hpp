// What slows down a job that workers keep handing back, which is said to bounce.
//
// The job pauses briefly, so that a gateway which can run it gets it soon. The stream that handed it back rests for
// longer: it gets no bouncing job meanwhile, or it would take a whole backlog again and again.
#pragma once

#include <algorithm>

#include "codec/base/units.hpp"

namespace jobstream::core::back_off {

/// These delay nothing. A graceful stop releases a job once, and a busy cluster may decline it several times.
inline constexpr std::uint8_t free_bounces = 2;
inline constexpr std::uint8_t free_declines = 16;

inline constexpr Millis first_pause{10};
inline constexpr Millis longest_pause{100};
inline constexpr Millis rest_per_job{20};
inline constexpr Millis longest_rest{1000};

/// The pause before any limit, for a job that is past its free bounces.
constexpr Millis doubled_pause(std::uint32_t bounces) {
  return first_pause * (1U << std::min(bounces - free_bounces - 1, 16U));
}

constexpr Millis pause(std::uint32_t bounces) { return std::min(doubled_pause(bounces), longest_pause); }

constexpr Instant end_of_rest(Instant end_so_far, std::uint32_t bounces, Instant now) {
  const Instant wanted = std::max(std::max(end_so_far, now) + rest_per_job, now + doubled_pause(bounces));
  return std::min(wanted, now + longest_rest);
}

}  // namespace jobstream::core::back_off
