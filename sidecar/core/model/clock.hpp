#pragma once

#include <algorithm>

#include "sidecar/core/model/limits.hpp"

namespace jobstream::core {

/// The core's time, which stands still while the sidecar is stalled: no peer loses a session, a lease or a hold for
/// having gone unheard by a process that was not listening.
class Clock {
 public:
  Clock(Millis heartbeat_interval, Instant monotonic, std::uint64_t unix_ms)
      : max_sleep_(std::clamp<Millis>(heartbeat_interval / 4, Millis(1), Millis(100))),
        monotonic_(monotonic),
        now_(monotonic),
        unix_ms_(unix_ms) {}

  /// The owner reports the time at least every max_sleep(), so a much longer gap is a stall.
  void set(Instant monotonic, std::uint64_t unix_ms) {
    now_ += std::min<Instant::duration>(monotonic - monotonic_, 2 * max_sleep_);
    monotonic_ = monotonic;
    unix_ms_ = unix_ms;
  }

  [[nodiscard]] Instant now() const { return now_; }
  [[nodiscard]] std::uint64_t unix_ms() const { return unix_ms_; }
  [[nodiscard]] Millis max_sleep() const { return max_sleep_; }
  [[nodiscard]] Millis since(Instant then) const {
    return std::max(std::chrono::duration_cast<Millis>(now_ - then), Millis(0));
  }
  [[nodiscard]] std::uint64_t unix_ms_at(Instant when) const {
    return unix_ms_ + static_cast<std::uint64_t>(std::chrono::duration_cast<Millis>(when - now_).count());
  }

 private:
  Millis max_sleep_;
  Instant monotonic_;
  Instant now_;
  std::uint64_t unix_ms_;
};

}  // namespace jobstream::core
