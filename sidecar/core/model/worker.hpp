// Workers and streams. The Registry owns them.
#pragma once

#include "codec/base/intrusive.hpp"
#include "sidecar/core/model/profile.hpp"

namespace jobstream::core {

struct Gateway;
struct JobType;
struct Queue;
struct Stream;
struct Worker;

/// Joins a worker to one queue that it serves.
struct WorkerQueueLink {
  Worker* worker = nullptr;
  Queue* queue = nullptr;
  ListHook in_free_workers{};
};

struct Worker {
  std::string id;
  Gateway* gateway = nullptr;
  /// Both are null once the worker is removed. It stays until its leases are reported.
  Stream* stream = nullptr;
  JobType* type = nullptr;
  /// One for each tenant, in the profile's order, or one to its type's queue for any tenant.
  std::vector<WorkerQueueLink> queues{};
  std::uint32_t capacity = 0;
  std::uint32_t taken_slots = 0;
  /// The taken slots whose lease is revoked.
  std::uint32_t revoked_slots = 0;
  /// What it last added to its job type's counts.
  std::uint32_t counted_free_slots = 0;
  std::uint32_t counted_revoked_slots = 0;
  /// Of two free workers, the one with the lower number has waited longer for a job.
  std::uint64_t turn = 0;
  bool reclaim_grows = false;
  ListHook in_stream{};
  ListHook in_free_workers{};
};

/// A gateway's workers that have one profile.
struct Stream {
  /// It has just handed back a bouncing job, and gets only other jobs for a moment.
  [[nodiscard]] bool is_resting() const { return by_rest_end.is_linked(); }

  std::uint64_t number = 0;
  Gateway* gateway = nullptr;
  ProfileRef profile{};
  LinkedList<Worker, &Worker::in_stream> workers{};
  /// Those that can take a job now, in the order of their turns.
  LinkedList<Worker, &Worker::in_free_workers> free_workers{};
  /// It stays when the rest is over, so that the stream which has gone longest without one can be preferred.
  Instant rests_until{};
  SetHook by_rest_end{};
  ListHook in_gateway{};
  ListHook in_type{};
};

}  // namespace jobstream::core
