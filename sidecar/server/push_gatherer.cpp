#include "sidecar/server/push_gatherer.hpp"

#include <algorithm>
#include <utility>

namespace jobstream::server {

bool PushGatherer::should_hold(const Turn& turn) {
  const bool is_wide = turn.flow.gateways >= least_gateways;
  // After keep-alives there are only heartbeats to gather, and a job is not held for those.
  if (gateways_ > 0 && is_worth_waiting(turn) && (had_jobs_ || !is_wide)) return had_jobs_;
  gateways_ = is_wide ? turn.flow.gateways : 0;
  had_jobs_ = turn.flow.gateways_with_jobs >= least_gateways;
  has_answers_ = false;
  started_at_ = turn.now;
  ends_at_ = turn.now + std::min<Instant::duration>(max_wait_per_gateway * gateways_, max_wait);
  return false;
}

bool PushGatherer::is_worth_waiting(const Turn& turn) {
  if (turn.is_all_written) ends_at_ = std::min(ends_at_, turn.now + (turn.now - started_at_));
  if (turn.now >= ends_at_) return false;
  has_answers_ = has_answers_ || turn.flow.has_answers;
  // Only a turn that reads the last of its input is followed by a pause, in which more answers may come.
  return !turn.has_read_all_input || std::exchange(has_answers_, false) || !turn.is_all_written;
}

Instant::duration PushGatherer::pause() const {
  // This is less than the write itself takes.
  constexpr std::chrono::microseconds pause_per_gateway{4};
  constexpr Millis max_pause{4};
  return std::min<Instant::duration>(pause_per_gateway * gateways_, max_pause);
}

}  // namespace jobstream::server
