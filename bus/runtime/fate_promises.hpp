#pragma once

#include <future>
#include <map>
#include <mutex>
#include <utility>

#include "bus/gateway/events.hpp"

namespace jobstream::bus {

/// The promises behind Job::fate(). Any thread may call any method.
class FatePromises {
 public:
  std::future<Fate> add(TaskId task) {
    std::promise<Fate> promise;
    std::future<Fate> future = promise.get_future();
    const std::lock_guard lock(mutex_);
    if (closed_) {
      promise.set_value(Fate::superseded);
    } else {
      promises_.emplace(task, std::move(promise));
    }
    return future;
  }

  void settle(const TaskSettled& settled) {
    const std::lock_guard lock(mutex_);
    while (auto entry = promises_.extract(settled.task)) entry.mapped().set_value(settled.fate);
  }

  /// The gateway has left its sidecars, so no result counts any more.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    for (auto& [task, promise] : std::exchange(promises_, {})) promise.set_value(Fate::superseded);
  }

 private:
  std::mutex mutex_;
  std::multimap<TaskId, std::promise<Fate>> promises_;
  bool closed_ = false;
};

}  // namespace jobstream::bus
