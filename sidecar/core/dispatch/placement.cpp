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

/// A free worker of the stream that has gone longest without handing a bouncing job back.
WorkerQueueLink* best_rested_worker_for(const Job& job) {
  WorkerQueueLink* best = nullptr;
  for (Stream& stream : job.queue().type->streams) {
    // Last attempts share one list, where a job that waited out a rest would block the others.
    if (stream.is_resting() && !job.is_on_last_attempt()) continue;
    if (best != nullptr && best->worker->stream->rests_until <= stream.rests_until) continue;
    if (WorkerQueueLink* link = free_worker_in(stream, job)) best = link;
  }
  return best;
}

WorkerQueueLink* free_worker_for(const Job& job) {
  if (job.is_bouncing()) return best_rested_worker_for(job);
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
  if (job.state() == JobState::held) return {job.is_backing_off() ? Obstacle::backing_off : Obstacle::held};
  if (job.queue().free_workers.empty()) return {why_no_worker_is_free(job.queue())};
  WorkerQueueLink* link = only_stream != nullptr ? free_worker_in(*only_stream, job) : free_worker_for(job);
  if (link == nullptr && job.is_on_last_attempt()) return {Obstacle::last_attempt};
  if (link == nullptr) return {job.is_bouncing() ? Obstacle::backing_off : Obstacle::workers_busy};
  if (!outbox.has_push_room()) return {Obstacle::pushes_backed_up};
  return {Obstacle::none, link};
}

}  // namespace jobstream::core
