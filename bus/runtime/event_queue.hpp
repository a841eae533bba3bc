#pragma once

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "bus/zmq/descriptor.hpp"

namespace jobstream::bus {

/// Carries a client's events to whoever polls for them, in order. Any thread may call any method. It only moves
/// events, so none is destroyed under its lock.
template <class Event>
class EventQueue {
 public:
  /// Empties `events`.
  void push(std::vector<Event>& events) {
    if (events.empty()) return;
    const std::lock_guard lock(mutex_);
    if (events_.empty()) {
      events_.swap(events);
      if (ready_) ready_->signal();
    } else {
      events_.insert(events_.end(), std::move_iterator(events.begin()), std::move_iterator(events.end()));
    }
    events.clear();
  }

  /// Appends up to `max_count` events to `out`, and never waits.
  void poll(std::vector<Event>& out, std::size_t max_count = SIZE_MAX) {
    const std::lock_guard lock(mutex_);
    const std::size_t count = std::min(max_count, events_.size() - taken_);
    if (count == 0) return;
    if (count == events_.size() && out.empty()) {
      out.swap(events_);
    } else {
      const auto first = events_.begin() + static_cast<std::ptrdiff_t>(taken_);
      const auto last = first + static_cast<std::ptrdiff_t>(count);
      out.insert(out.end(), std::move_iterator(first), std::move_iterator(last));
      taken_ += count;
      // Erasing only once half is taken keeps the cost of an event constant.
      if (2 * taken_ >= events_.size()) {
        events_.erase(events_.begin(), last);
        taken_ = 0;
      }
    }
    if (events_.empty() && ready_) ready_->clear();
  }

  /// Readable exactly while there are events. It is made on the first call, so that a user who never waits pays for no
  /// system call.
  int descriptor() {
    const std::lock_guard lock(mutex_);
    if (!ready_) {
      ready_.emplace();
      if (!events_.empty()) ready_->signal();
    }
    return ready_->fd();
  }

 private:
  std::mutex mutex_;
  /// The first `taken_` have been moved out.
  std::vector<Event> events_;
  std::size_t taken_ = 0;
  std::optional<Wakeup> ready_;
};

}  // namespace jobstream::bus
