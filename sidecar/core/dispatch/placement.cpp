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

/// The tenant's own workers take turns with those that serve all tenants.
WorkerQueueLink* next_free_worker(Queue& queue) {
  WorkerQueueLink* own = queue.free_workers.empty() ? nullptr : &queue.free_workers.front();
  if (!queue.type->has_free_worker_for_any_tenant()) return own;
  WorkerQueueLink* shared = &queue.type->any_tenant_queue->free_workers.front();
  return own != nullptr && own->worker->turn < shared->worker->turn ? own : shared;
}

WorkerQueueLink* free_worker_for_last_attempt(const Job& job) {
  for (Stream& stream : job.queue().type->streams) {
    if (WorkerQueueLink* link = free_worker_in(stream, job)) return link;
  }
  return nullptr;
}

Obstacle why_no_worker_is_free(const Queue& queue) {
  const Queue* shared = queue.type->any_tenant_queue;
  const auto has_any = [&](std::uint32_t Queue::*count) {
    return queue.*count > 0 || (shared != nullptr && shared->*count > 0);
  };
  if (has_any(&Queue::available_worker_count)) return Obstacle::workers_busy;
  if (has_any(&Queue::cordoned_worker_count)) return Obstacle::cordoned;
  if (has_any(&Queue::worker_count)) return Obstacle::not_subscribed;
  return queue.type->streams.empty() ? Obstacle::no_worker : Obstacle::no_worker_for_tenant;
}

}  // namespace

Placement find_placement(Queue& queue, const Clock& clock) {
  const Throttle* throttle = queue.type->throttle;
  if (throttle != nullptr && throttle->is_paused) return {Obstacle::paused};
  WorkerQueueLink* link = next_free_worker(queue);
  if (link == nullptr) return {why_no_worker_is_free(queue)};
  if (throttle != nullptr && throttle->allowance(clock.now()) == 0) return {Obstacle::rate_limited};
  return {Obstacle::none, link};
}

Placement find_placement(const Job& job, const Outbox& outbox, const Clock& clock, Stream* only_stream) {
  auto [obstacle, link] = find_placement(job.queue(), clock);
  if (obstacle == Obstacle::paused) return {obstacle};
  if (job.state() == JobState::held) return {job.is_backing_off() ? Obstacle::backing_off : Obstacle::held};
  if (job.is_blocked()) return {Obstacle::concurrency_limit};
  if (obstacle != Obstacle::none) return {obstacle};

  if (only_stream != nullptr) {
    link = free_worker_in(*only_stream, job);
  } else if (job.is_bouncing()) {
    link = best_rested_worker_for(job);
  } else if (job.is_on_last_attempt()) {
    link = free_worker_for_last_attempt(job);
  }
  if (link == nullptr && job.is_on_last_attempt()) return {Obstacle::last_attempt};
  if (link == nullptr) return {job.is_bouncing() ? Obstacle::backing_off : Obstacle::workers_busy};
  if (!outbox.has_push_room()) return {Obstacle::pushes_backed_up};
  return {Obstacle::none, link};
}

}  // namespace jobstream::core
