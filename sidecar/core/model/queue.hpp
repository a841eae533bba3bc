// Job types and their queues. The Backlog owns them, and the Registry keeps the fields about workers.
#pragma once

#include "sidecar/core/model/job.hpp"
#include "sidecar/core/model/stats.hpp"
#include "sidecar/core/model/worker.hpp"

namespace jobstream::core {

struct Namespace;

/// Where the jobs of one type and tenant meet the workers that serve them.
struct Queue {
  using Jobs = SortedList<Job, &Job::in_queue, &Job::offered_at>;

  [[nodiscard]] std::array<const Jobs*, 4> all_lists() const { return {&waiting, &last_attempts, &bouncing, &held}; }

  JobType* type = nullptr;
  std::string tenant;

  /// Those that can take a job now, in the order of their turns.
  LinkedList<WorkerQueueLink, &WorkerQueueLink::in_free_workers> free_workers{};
  std::uint32_t worker_count = 0;
  std::uint32_t subscribed_worker_count = 0;

  /// The offered jobs, running ones included.
  std::size_t job_count = 0;
  /// Jobs that may be unable to go out beside a free worker have lists of their own, so that they block no other.
  Jobs waiting{};
  Jobs last_attempts{};
  Jobs bouncing{};
  Jobs held{};
  std::size_t waiting_bytes = 0;
  /// `waiting_bytes` when the queue was last ranked.
  std::size_t ranked_bytes = 0;

  ListHook in_dispatchable{};
  ListHook in_unranked{};
  ListHook in_type{};
  ListHook in_with_last_attempts{};
  SetHook by_rank{};
};

/// A job type and a tenant.
using QueueId = std::pair<std::string_view, std::string_view>;

/// The counters of a job type that has a label of its own in the metrics. They outlast the type, or Prometheus would
/// miss what a type does between two idle spells.
struct TypeSeries {
  std::string label;
  Namespace* space = nullptr;
  TypeCounters counters{};
  /// Linked while there is no such type.
  ListHook in_idle{};
};

struct JobType {
  std::string name;
  std::size_t waiting = 0;
  std::size_t active = 0;
  std::size_t free_slots = 0;
  std::size_t revoked_slots = 0;
  /// Those of its series, or the namespace's for all other types.
  TypeCounters* counters = nullptr;
  Namespace* space = nullptr;
  LinkedList<Queue, &Queue::in_type> queues{};
  LinkedList<Stream, &Stream::in_type> streams{};
  TypeSeries* series = nullptr;
};

}  // namespace jobstream::core
