#include "sidecar/core/dispatch/placement.hpp"

namespace jobstream::core {
namespace {

/// The stream's next free worker, if it may have the job.
WorkerQueueLink* free_worker_in(Stream& stream, const Job& job) {
  if (stream.free_workers.empty()) return nullptr;
  // Last attempts run one to a gateway, so that a job which kills gateways takes no other with it.
  if (job.is_on_last_attempt() && stream.gateway->last_attempts_running > 0) return nullptr;
  const auto tenant_index = stream.profile->serves(job.queue().type->name, job.queue().tenant);
  return tenant_index ? &stream.free_workers.front().queues[*tenant_index] : nullptr;
}

WorkerQueueLink* free_worker_for(const Job& job) {
  if (!job.is_on_last_attempt()) return &job.queue().free_workers.front();
  for (Stream& stream : job.queue().type->streams) {
    if (WorkerQueueLink* link = free_worker_in(stream, job)) return link;
  }
  return nullptr;
}

Obstacle why_no_worker_is_free(const Queue& queue) {
  if (queue.subscribed_worker_count > 0) return Obstacle::workers_busy;
  if (queue.worker_count > 0) return Obstacle::not_subscribed;
  return queue.type->streams.empty() ? Obstacle::no_worker : Obstacle::no_worker_for_tenant;
}

}  // namespace

Placement find_placement(const Job& job, const Outbox& outbox, Stream* only_stream) {
  if (job.state() == JobState::held) return {Obstacle::held};
  if (job.queue().free_workers.empty()) return {why_no_worker_is_free(job.queue())};
  WorkerQueueLink* link = only_stream != nullptr ? free_worker_in(*only_stream, job) : free_worker_for(job);
  if (link == nullptr) return {job.is_on_last_attempt() ? Obstacle::last_attempt : Obstacle::workers_busy};
  if (!outbox.has_push_room()) return {Obstacle::pushes_backed_up};
  return {Obstacle::none, link};
}

}  // namespace jobstream::core
