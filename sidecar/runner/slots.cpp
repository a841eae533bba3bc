#include "sidecar/runner/slots.hpp"

#include <algorithm>

namespace jobstream::runner {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// How long a free slot is kept for a type that was passed over, whose job should be on its way.
constexpr Millis turn_patience = 100ms;
/// A job that waited here for long might have run at another gateway.
constexpr Millis slot_patience = 250ms;

}  // namespace

Slots::Slots(std::size_t worker_count, std::uint32_t capacity, SetCapacity set_capacity)
    : capacity_(capacity), set_capacity_(std::move(set_capacity)), shares_(worker_count, {.capacity = capacity}) {}

bool Slots::take(std::size_t worker, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Share& share = shares_[worker];
  ++share.jobs;
  ++jobs_;
  const Instant arrived_at = Clock::now();
  const auto has_slot = [this] { return running_ < capacity_; };
  if (!changed_.wait_until(lock, stop, arrived_at + turn_patience, [&] { return has_slot() && is_turn_of(share); }) &&
      has_slot()) {
    // The types that were owed a turn have no job to take it with.
    for (Share& each : shares_) each.passed_over_at = never;
  }
  announce();
  const bool granted = changed_.wait_until(lock, stop, arrived_at + slot_patience, has_slot);
  if (granted) {
    ++running_;
    share.passed_over_at = never;
    changed_.notify_all();
  } else {
    share.passed_over_at = std::min(share.passed_over_at, arrived_at);
    --share.jobs;
    --jobs_;
    announce();
  }
  return granted;
}

void Slots::give_back(std::size_t worker) {
  const std::lock_guard lock(mutex_);
  --shares_[worker].jobs;
  --jobs_;
  --running_;
  announce();
  changed_.notify_all();
}

bool Slots::pause() {
  const std::lock_guard lock(mutex_);
  if (paused_) return false;
  paused_ = true;
  announce();
  return true;
}

void Slots::resume() {
  const std::lock_guard lock(mutex_);
  paused_ = false;
  announce();
}

bool Slots::is_turn_of(const Share& share) const {
  const auto is_ahead = [&](const Share& other) { return other.passed_over_at < share.passed_over_at; };
  return std::ranges::count_if(shares_, is_ahead) < capacity_ - running_;
}

void Slots::announce() {
  const std::uint32_t free = capacity_ - std::min(jobs_, capacity_);
  for (std::size_t worker = 0; worker < shares_.size(); ++worker) {
    Share& share = shares_[worker];
    const std::uint32_t capacity = paused_ ? 0 : std::min(share.jobs + free, capacity_);
    if (capacity != share.capacity) set_capacity_(worker, share.capacity = capacity);
  }
}

}  // namespace jobstream::runner
