#pragma once

#include <boost/range/iterator_range_core.hpp>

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
  void erase_if_unused(Queue& queue) {
    if (queue.job_count == 0 && queue.worker_count == 0) erase(queue);
  }
  /// For a namespace that has no type left.
  void forget_series(Namespace& space);

  /// These count a job for as long as it is offered. The second may destroy its queue.
  void add_offered(const Job& job);
  void remove_offered(const Job& job);
  /// For an offered job that is in no list.
  void on_resized(const Job& job, std::size_t before_bytes) {
    memory_.offered_bytes += job.cost_bytes() - before_bytes;
  }

  /// The job's state, and whether it is blocked, must not change between these two.
  void enqueue(Job& job);
  void dequeue(Job& job);
  /// Instead of those two, for a blocked job that is admitted before it was parked. It stays where it is.
  static void admit_unparked(JobExtras& job);

  /// These note that a job of the queue, or of the type, may be able to go out now.
  void mark_dispatchable(Queue& queue);
  void mark_dispatchable(JobType& type) {
    if (!type.ready_queues.empty() && !type.in_dispatchable.is_linked()) dispatchable_.push_back(type);
  }
  /// The type that has been marked longest, or null.
  [[nodiscard]] JobType* next_dispatchable() { return dispatchable_.empty() ? nullptr : &dispatchable_.front(); }
  static void unmark(JobType& type) { type.in_dispatchable.unlink(); }
  static void unmark(Queue& queue) {
    if (std::exchange(queue.is_marked, false)) queue.type->marked_queues.remove(queue);
  }
  [[nodiscard]] bool any_dispatchable() const { return !dispatchable_.empty(); }
  /// The queue has sent a job, and goes behind the others that are as urgent.
  void end_turn(Queue& queue);

  /// Of equals, it is one of the heaviest queue. It is null if no job waits.
  Job* least_urgent();
  /// Of equals, it is the newest, but a parked job comes before a ready one. It is null if no job of the queue waits.
  static Job* least_urgent_of(const Queue& queue);
  /// The queues that have a waiting job, the heaviest first, as of the last call of least_urgent().
  [[nodiscard]] auto by_waiting_bytes() const {
    return boost::make_iterator_range(by_bytes_.rbegin(), by_bytes_.rend());
  }
  [[nodiscard]] std::size_t waiting_bytes() const { return waiting_bytes_; }

  /// Charged while a queue has jobs, so that a flood of job types cannot escape the limit.
  static std::size_t cost_bytes(const Queue& queue);

 private:
  Queue& make_queue(Namespace& space, std::string_view job_type, std::string_view tenant);
  /// Null if every series is in use.
  TypeSeries* series_for(Namespace& space, std::string_view job_type);
  void erase(Queue& queue);
  void erase(TypeSeries& series);
  static void park_blocked_firsts(Queue& queue);
  static void set_turn(Queue& queue, Place<std::uint64_t> turn);
  void mark_unranked(Queue& queue);
  void rank(Queue& queue);

  JobMemory& memory_;
  LinkedList<JobType, &JobType::in_dispatchable> dispatchable_;
  std::size_t waiting_bytes_ = 0;
  std::uint64_t queues_made_ = 0;
  std::uint64_t last_turn_ = 0;
  // Ranking every change would slow each job, so queues are ranked only when memory is short.
  LinkedList<Queue, &Queue::in_unranked> unranked_;
  SortedList<Queue, &Queue::by_bytes, &Queue::ranked_bytes> by_bytes_;
  SortedList<Queue, &Queue::by_urgency, &Queue::ranked_urgency> by_urgency_;
  /// Longest idle first.
  LinkedList<TypeSeries, &TypeSeries::in_idle> idle_series_;
  std::size_t series_count_ = 0;
};

}  // namespace jobstream::core
