// Job types and their queues. The Backlog owns them, and the Registry keeps the fields about workers.
#pragma once

#include "sidecar/core/model/job.hpp"
#include "sidecar/core/model/stats.hpp"
#include "sidecar/core/model/throttle.hpp"
#include "sidecar/core/model/worker.hpp"

namespace jobstream::core {

struct Namespace;

/// Stands for every tenant in the name of a queue. No label is empty.
inline constexpr std::string_view any_tenant;

/// Where the jobs of one type and tenant meet the workers that serve them. The workers that serve all tenants have a
/// queue of their own, which never has a job.
struct Queue {
  using Jobs = Line<Job, &Job::in_queue, &Job::place>;

  [[nodiscard]] std::array<const Jobs*, 5> all_lists() const {
    return {&waiting, &last_attempts, &bouncing, &held, &parked};
  }

  JobType* type = nullptr;
  std::string tenant;
  /// Unique in the sidecar.
  std::uint64_t serial = 0;

  /// Those that can take a job now, in the order of their turns.
  LinkedList<WorkerQueueLink, &WorkerQueueLink::in_free_workers> free_workers{};
  std::uint32_t worker_count = 0;
  /// Those whose gateway takes jobs, and those whose gateway is cordoned.
  std::uint32_t available_worker_count = 0;
  std::uint32_t cordoned_worker_count = 0;

  /// The offered jobs, running ones included.
  std::size_t job_count = 0;
  /// Jobs that may be unable to go out beside a free worker have lists of their own, so that they block no other. A
  /// blocked job is parked only when it would be the first of `waiting`, since most are admitted before that.
  Jobs waiting{};
  Jobs last_attempts{};
  Jobs bouncing{};
  Jobs held{};
  Jobs parked{};
  /// A job is ready if it is neither held nor blocked.
  std::size_t ready_count = 0;
  std::size_t blocked_count = 0;
  std::size_t waiting_bytes = 0;

  /// Among its type's queues: the priority of its first ready job, and a number that grows each time it is served.
  Place<std::uint64_t> turn{};
  /// As of its last ranking: `waiting_bytes`, and the priority of its least urgent job.
  std::size_t ranked_bytes = 0;
  Place<std::size_t> ranked_urgency{};

  /// Whether it is among its type's marked queues. It is among the ready ones while it has a ready job.
  bool is_marked = false;
  ListHook in_ready{};
  ListHook in_marked{};
  ListHook in_unranked{};
  ListHook in_type{};
  ListHook in_with_last_attempts{};
  SetHook by_bytes{};
  SetHook by_urgency{};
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
  [[nodiscard]] bool has_free_worker_for_any_tenant() const {
    return any_tenant_queue != nullptr && !any_tenant_queue->free_workers.empty();
  }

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
  Queue* any_tenant_queue = nullptr;
  /// Null without a pause or a rate.
  Throttle* throttle = nullptr;
  /// The queues that have a ready job, and those of them that a worker of their own may be free for.
  Line<Queue, &Queue::in_ready, &Queue::turn> ready_queues{};
  Line<Queue, &Queue::in_marked, &Queue::turn> marked_queues{};
  ListHook in_dispatchable{};
};

}  // namespace jobstream::core
