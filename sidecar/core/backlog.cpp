#include "sidecar/core/backlog.hpp"

#include <cassert>

namespace jobstream::core {

Queue& Backlog::queue_for(Namespace& space, std::string_view job_type, std::string_view tenant) {
  Queue*& queue = space.recent_queue;
  if (queue == nullptr || queue->type->name != job_type || queue->tenant != tenant) {
    queue = find_in(space.queues, QueueId(job_type, tenant));
  }
  if (queue == nullptr) queue = &make_queue(space, job_type, tenant);
  return *queue;
}

Queue& Backlog::make_queue(Namespace& space, std::string_view job_type, std::string_view tenant) {
  JobType* type = find_in(space.types, job_type);
  if (type == nullptr) {
    auto made = std::make_unique<JobType>(JobType{.name = std::string(job_type), .space = &space});
    type = made.get();
    if (labelled_types_ < max_labelled_types && job_type != other_types_label) {
      type->own_counters = std::make_unique<TypeCounters>();
      ++labelled_types_;
    }
    type->counters = type->own_counters ? type->own_counters.get() : &space.other_types_counters;
    space.types.emplace(type->name, std::move(made));
  }
  auto made = std::make_unique<Queue>(Queue{.type = type, .tenant = std::string(tenant)});
  Queue& queue = *made;
  type->queues.push_back(queue);
  space.queues.emplace(QueueId(type->name, queue.tenant), std::move(made));
  return queue;
}

void Backlog::release(Queue& queue) {
  if (queue.job_count > 0 || queue.seat_count > 0) return;
  JobType& type = *queue.type;
  Namespace& space = *type.space;
  space.recent_queue = nullptr;
  space.queues.erase(space.queues.find(QueueId(type.name, queue.tenant)));
  if (!type.queues.empty()) return;
  if (type.own_counters) --labelled_types_;
  space.types.erase(space.types.find(type.name));
}

Job& Backlog::admit(Broker& broker, const codec::OfferedJob& offer, Instant now) {
  Job& job = broker.jobs.insert(Job::make(offer, recycler_));
  job.broker = &broker;
  job.offered_at = stamp(now);
  job.queue = &queue_for(*broker.space, offer.job_type, offer.tenant);
  if (job.queue->job_count++ == 0) memory_.jobs_bytes += cost_bytes(*job.queue);
  memory_.jobs_bytes += job.cost_bytes();
  return job;
}

void Backlog::erase(Job& job) {
  assert(job.lease == nullptr);
  if (job.lane != Lane::none) dequeue(job);
  Queue& queue = *job.queue;
  memory_.jobs_bytes -= job.cost_bytes();
  if (--queue.job_count == 0) memory_.jobs_bytes -= cost_bytes(queue);
  Job::recycle(job.broker->jobs.extract(job), recycler_);
  release(queue);
}

void Backlog::enqueue(Job& job, Lane lane) {
  assert(job.lane == Lane::none && job.lease == nullptr);
  Queue& queue = *job.queue;
  job.lane = lane;
  queue.lane(lane).add(job);
  queue.waiting_bytes += job.cost_bytes();
  ++queue.type->waiting;
  if (lane == Lane::last_attempt && !queue.in_isolating.is_linked()) queue.type->space->isolating.push_back(queue);
  mark_unranked(queue);
  if (!queue.ready.empty()) stir(queue);
}

void Backlog::dequeue(Job& job) {
  Queue& queue = *job.queue;
  queue.lane(job.lane).remove(job);
  if (job.lane == Lane::last_attempt && queue.last_attempts.empty()) queue.in_isolating.unlink();
  job.lane = Lane::none;
  queue.waiting_bytes -= job.cost_bytes();
  --queue.type->waiting;
  mark_unranked(queue);
}

Queue* Backlog::take_stirred() {
  if (stirred_.empty()) return nullptr;
  Queue& queue = stirred_.front();
  stirred_.pop_front();
  return &queue;
}

Job* Backlog::most_expendable() {
  unranked_.clear_and_dispose([this](Queue* queue) { ranking_.place(*queue, queue->waiting_bytes); });
  if (ranking_.empty()) return nullptr;
  Job* newest = nullptr;
  for (const Lane lane : {Lane::runnable, Lane::last_attempt, Lane::held}) {
    Queue::Jobs& jobs = ranking_.back().lane(lane);
    if (!jobs.empty() && (newest == nullptr || jobs.back().offered_at > newest->offered_at)) newest = &jobs.back();
  }
  return newest;
}

std::size_t Backlog::cost_bytes(const Queue& queue) {
  constexpr std::size_t table_entries_bytes = 160;
  return sizeof(Queue) + sizeof(JobType) + table_entries_bytes + queue.type->name.size() + queue.tenant.size();
}

void Backlog::mark_unranked(Queue& queue) {
  if (!queue.in_unranked.is_linked()) unranked_.push_back(queue);
}

}  // namespace jobstream::core
