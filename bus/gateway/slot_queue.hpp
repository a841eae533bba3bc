#pragma once

#include "bus/gateway/task.hpp"

namespace jobstream::bus {

/// The tasks that wait for one capacity's slots, from whichever sidecar. A task leaves by Task::leave_queue().
///
/// It answers two questions: which task has waited longest, and which is to start next. For priority 0 one list answers
/// both, so only other tasks pay for a second.
class SlotQueue {
 public:
  void add(Task& task) {
    if (task.priority == 0) return usual_.push_back(task);
    others_.push_back(task);
    others_by_urgency_.add(task.steering());
  }

  [[nodiscard]] bool empty() const { return usual_.empty() && others_.empty(); }

  /// The oldest of the most urgent. The queue must not be empty.
  [[nodiscard]] Task& next() {
    if (others_.empty()) return usual_.front();
    Task& other = others_by_urgency_.front().task;
    return other.priority > 0 || usual_.empty() ? other : usual_.front();
  }

  /// When the task that has waited longest arrived, or `never`.
  [[nodiscard]] Instant waiting_since() const {
    return std::min(usual_.empty() ? never : usual_.front().started_at,
                    others_.empty() ? never : others_.front().started_at);
  }

  /// `visit` may take its task out of the queue.
  template <class Visit>
  void for_each(Visit&& visit) {
    for (TaskQueue* tasks : {&usual_, &others_}) {
      for (auto next = tasks->begin(); next != tasks->end();) visit(*next++);
    }
  }

 private:
  TaskQueue usual_;
  TaskQueue others_;
  SortedList<TaskSteering, &TaskSteering::by_urgency, &TaskSteering::rank> others_by_urgency_;
};

}  // namespace jobstream::bus
