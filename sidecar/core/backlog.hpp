#pragma once

#include "sidecar/core/model.hpp"

namespace jobstream::core {

/// Owns the job types and queues, which last as long as a job or a worker needs them, and the jobs' places in them.
class Backlog {
 public:
  explicit Backlog(JobMemory& memory) : memory_(memory) {}

  /// The caller gives the queue a job or a seat, and calls release() when it takes one away.
  Queue& queue_for(Namespace& space, std::string_view job_type, std::string_view tenant);
  void release(Queue& queue);

  /// Makes the job, not yet waiting or running.
  Job& admit(Broker& broker, const codec::OfferedJob& offer, Instant now);
  /// Destroys a job that has no lease.
  void erase(Job& job);
  void move_to_back(Job& job, Instant now) { job.offered_at = stamp(now); }

  void enqueue(Job& job, Lane lane);
  void dequeue(Job& job);

  /// Notes that one of the queue's jobs may have a worker now.
  void stir(Queue& queue) {
    if (!queue.in_stirred.is_linked() && !(queue.runnable.empty() && queue.last_attempts.empty()))
      stirred_.push_back(queue);
  }
  Queue* take_stirred();
  [[nodiscard]] bool any_stirred() const { return !stirred_.empty(); }

  /// The newest waiting job of the queue with the most waiting bytes.
  Job* most_expendable();

  /// Charged while a queue has jobs, so that a flood of job types cannot escape the limit.
  static std::size_t cost_bytes(const Queue& queue);

 private:
  Instant stamp(Instant now) { return last_stamp_ = std::max(now, last_stamp_ + Instant::duration(1)); }
  Queue& make_queue(Namespace& space, std::string_view job_type, std::string_view tenant);
  void mark_unranked(Queue& queue);

  JobMemory& memory_;
  Recycler recycler_;
  LinkedList<Queue, &Queue::in_stirred> stirred_;
  // Ranking every change would tax each job, so queues are ranked only when memory is short.
  LinkedList<Queue, &Queue::in_unranked> unranked_;
  SortedList<Queue, &Queue::by_rank, &Queue::ranked_bytes> ranking_;
  std::size_t labelled_types_ = 0;
  Instant last_stamp_;
};

}  // namespace jobstream::core
