#include "sidecar/runner/http/availability.hpp"

#include <algorithm>
#include <utility>

namespace jobstream::runner {

void Availability::on_reachable() {
  is_in_doubt_ = false;
  if (std::exchange(logged_problem_, std::nullopt)) log_(name_ + " is up");
}

void Availability::on_unreachable(int kind, const std::string& problem, Instant now) {
  on_broken(now);
  if (std::exchange(logged_problem_, kind) != kind)
    log_(name_ + " cannot be reached, and this worker takes no jobs until it can: " + problem);
}

void Availability::on_broken(Instant now) {
  is_in_doubt_ = true;
  back_off(longest_probe_pause, now);
}

void Availability::on_busy(long status, std::chrono::seconds retry_after, Instant now) {
  retry_after = std::min(retry_after, longest_retry_after);
  const bool names_time = retry_after.count() > 0;
  if (names_time) {
    paused_until_ = std::max(paused_until_, now + retry_after);
  } else {
    back_off(longest_back_off, now);
  }
  if (now < log_busy_at_) return;
  log_busy_at_ = now + remark_period;
  log_(name_ + " answers " + std::to_string(status) + ", so its jobs go back and this worker " +
       (names_time ? "waits for " + std::to_string(retry_after.count()) + " s" : "backs off"));
}

void Availability::back_off(Millis longest, Instant now) {
  if (now < paused_until_) return;
  back_off_ = std::clamp(2 * back_off_, first_back_off, longest);
  // So that the workers of one service do not all come back at once.
  paused_until_ = now + Millis(std::uniform_int_distribution(back_off_.count() / 2, back_off_.count())(random_));
}

}  // namespace jobstream::runner
