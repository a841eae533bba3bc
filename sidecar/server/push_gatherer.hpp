#pragma once

#include "sidecar/core/output/output.hpp"

namespace jobstream::server {

/// Decides when a sidecar that is behind with its pushes gathers more jobs before it writes again.
///
/// Workers take turns, so in a fleet each batch of offers is spread thin, and a write costs as much as dozens of jobs.
/// After a write to many gateways, the next therefore waits while that one is being written, and then for as long again
/// if answers to it keep coming. Both are measured, so a machine that keeps up does not wait.
class PushGatherer {
 public:
  struct Turn {
    Instant now;
    core::PushFlow flow{};
    /// Whether libzmq has written all earlier pushes.
    bool is_all_written = false;
    bool has_read_all_input = true;
  };

  /// A write to fewer is quick, and never delays the next.
  static constexpr std::size_t least_gateways = 8;
  /// These two bound the wait, since a slow tap also keeps pushes from counting as written.
  static constexpr std::chrono::microseconds max_wait_per_gateway{100};
  static constexpr Millis max_wait{100};

  /// Call it once a turn. Unless it says to hold them, the pushes must be written.
  bool should_hold(const Turn& turn);
  /// How long to sleep before the next turn, whatever arrives, or 0 if nothing is being gathered. Input then wakes the
  /// loop once for many requests.
  [[nodiscard]] Instant::duration pause() const;

 private:
  bool is_worth_waiting(const Turn& turn);

  /// Of the last write, or 0 if they were few.
  std::size_t gateways_ = 0;
  bool had_jobs_ = false;
  /// Since the last pause began.
  bool has_answers_ = false;
  Instant started_at_;
  Instant ends_at_;
};

}  // namespace jobstream::server
