#pragma once

#include "sidecar/core/model/memory.hpp"
#include "sidecar/core/model/namespace.hpp"

namespace jobstream::core {

/// Owns the job types and queues, which last as long as a job or a worker needs them, and the order of jobs in them.
/// It also owns the types' series, which last until another type needs the room.
class Backlog {
 public:
  explicit Backlog(JobMemory& memory) : memory_(memory) {}

  /// The caller gives the queue a job or a worker, and calls erase_if_unused() when it takes a worker away.
  Queue& queue_for(Namespace& space, std::string_view job_type, std::string_view tenant);
  void erase_if_unused(Queue& queue);
  /// For a namespace that has no type left.
  void forget_series(Namespace& space);

  /// These count a job for as long as it is offered. The second may destroy its queue.
  void add_offered(const Job& job);
  void remove_offered(const Job& job);

  /// The job's state must not change between these two.
  void enqueue(Job& job);
  void dequeue(Job& job);

  /// Notes that one of the queue's jobs may be able to go out now.
  void mark_dispatchable(Queue& queue) {
    const bool has_job = !queue.waiting.empty() || !queue.last_attempts.empty() || !queue.bouncing.empty();
    if (has_job && !queue.in_dispatchable.is_linked()) dispatchable_.push_back(queue);
  }
  /// The queue that has been marked longest, or null.
  [[nodiscard]] Queue* next_dispatchable() { return dispatchable_.empty() ? nullptr : &dispatchable_.front(); }
  static void unmark(Queue& queue) { queue.in_dispatchable.unlink(); }
  [[nodiscard]] bool any_dispatchable() const { return !dispatchable_.empty(); }

  /// The newest job of the queue with the most waiting bytes, or null.
  Job* most_expendable();

  /// Charged while a queue has jobs, so that a flood of job types cannot escape the limit.
  static std::size_t cost_bytes(const Queue& queue);

 private:
  Queue& make_queue(Namespace& space, std::string_view job_type, std::string_view tenant);
  /// Null if every series is in use.
  TypeSeries* series_for(Namespace& space, std::string_view job_type);
  void erase(TypeSeries& series);
  void mark_unranked(Queue& queue);

  JobMemory& memory_;
  LinkedList<Queue, &Queue::in_dispatchable> dispatchable_;
  // Ranking every change would slow each job, so queues are ranked only when memory is short.
  LinkedList<Queue, &Queue::in_unranked> unranked_;
  SortedList<Queue, &Queue::by_rank, &Queue::ranked_bytes> ranking_;
  /// Longest idle first.
  LinkedList<TypeSeries, &TypeSeries::in_idle> idle_series_;
  std::size_t series_count_ = 0;
};

}  // namespace jobstream::core
