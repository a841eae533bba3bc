// Controls, and their effect on a job type. The class Controls keeps all of this.
#pragma once

#include "codec/base/intrusive.hpp"
#include "codec/messages/control.hpp"

namespace jobstream::core {

struct Namespace;

struct ControlRecord {
  [[nodiscard]] std::uint64_t until_unix_ms() const { return control.until_unix_ms; }

  Control control;
  Namespace* space = nullptr;
  bool is_in_force = false;
  SetHook by_end;
  ListHook in_spent;
};

/// The pause and the rate of a job type that has either.
///
/// A rate is kept as the time at which the next job may go. Each job moves that on by one interval, and it lags
/// behind the present by no more than a burst takes.
struct Throttle {
  [[nodiscard]] bool has_rate() const { return per_second > 0; }
  /// How many jobs may go now.
  [[nodiscard]] std::uint64_t allowance(Instant now) const {
    if (is_paused || (has_rate() && now < next_at)) return 0;
    return has_rate() ? static_cast<std::uint64_t>(std::min(now - next_at, max_lag) / interval) + 1 : UINT64_MAX;
  }

  std::string job_type;
  Namespace* space = nullptr;
  bool is_paused = false;
  double per_second = 0;
  Instant::duration interval{};
  Instant::duration max_lag{};
  Instant next_at;
  /// Under this rate.
  Instant last_push_at = never;
  /// Linked while the next job must wait for `next_at`.
  SetHook by_next_at;
};

}  // namespace jobstream::core
