#include "sidecar/core/dispatch/scheduler.hpp"

#include <absl/container/inlined_vector.h>

#include "codec/base/marks.hpp"
#include "sidecar/core/dispatch/warm_up.hpp"

namespace jobstream::core {
namespace {

using codec::Returned;

/// The jobs that may go out next from a queue, in their order, and then nulls.
std::array<Job*, 3> candidates_of(const Queue& queue) {
  std::array jobs{queue.waiting.first(), queue.last_attempts.first(), queue.bouncing.first()};
  if (jobs[1] != nullptr || jobs[2] != nullptr) {
    std::ranges::sort(jobs, std::less(), [](const Job* job) {
      return job != nullptr ? job->place() : Place<Instant>{INT32_MIN, never};
    });
  }
  return jobs;
}

template <class Nodes, class Node>
void append_first(const Nodes& line, std::size_t count, std::vector<const Node*>& nodes) {
  const std::size_t end = nodes.size() + count;
  line.visit([&](const Node& node) {
    if (nodes.size() < end) nodes.push_back(&node);
    return nodes.size() < end;
  });
}

/// The queues that the worker's next `count` jobs can come from.
std::vector<const Queue*> queues_of(const Worker& worker, std::uint32_t count) {
  std::vector<const Queue*> queues;
  if (worker.stream->profile->properties.all_tenants) {
    append_first(worker.type->ready_queues, count, queues);
  } else {
    for (const WorkerQueueLink& link : worker.queues) {
      if (link.queue->ready_count > 0) queues.push_back(link.queue);
    }
  }
  return queues;
}

}  // namespace

void Scheduler::offer(Broker& broker, const codec::OfferedJob& offer) {
  if (Receipt* receipt = broker.receipts.empty() ? nullptr : broker.receipts.find(offer.key))
    jobs_.reopen(broker, *receipt, offer);
  Job* record = broker.record->jobs.find(offer.key);
  if (record != nullptr && record->is_offered()) return;
  journal_.offered(broker, offer);
  if (record != nullptr && Lifecycle::is_cancelled(*record, offer)) {
    mark<"an offer meets an operator's cancel">();
    return jobs_.refuse(broker, offer, Returned::cancelled);
  }
  if (record != nullptr) jobs_.match(*record, offer);
  if (record != nullptr && record->state() == JobState::finished) return jobs_.deliver(*record);
  if (offer.encoded_bytes > limits_.max_job_bytes) return jobs_.refuse(broker, offer, Returned::too_large);
  if (jobs_.is_draining()) return jobs_.refuse(broker, offer, Returned::draining, !offer.again && record == nullptr);
  // A broker that does not confirm its results must not take the room of all the others. A job with a concurrency key
  // is admitted first, so that it can keep its place.
  const bool is_over_share = broker.receipts_bytes > limits_.job_memory_bytes / 2;
  if (is_over_share && offer.concurrency_key.empty()) return jobs_.refuse(broker, offer, Returned::full);
  if (record != nullptr && record->state() == JobState::running && !make_room(offer.encoded_bytes)) {
    mark<"there is no room to take over a lease">();
    return jobs_.refuse(broker, offer, Returned::full);
  }

  Job* job = jobs_.admit(broker, offer, record);
  if (job != nullptr && job->concurrency_key() != nullptr &&
      (is_over_share || ConcurrencyKeys::would_overtake(*job->extras()))) {
    jobs_.give_back(*job, Returned::full);
  } else if (job != nullptr && offer.stream) {
    offer_to_stream(*job, *offer.stream);
  } else if (job != nullptr) {
    // A job with nothing ahead of it need not go through its queue.
    const bool is_next = job->queue().waiting_bytes == 0 && !backlog_.any_dispatchable() && !is_over_limit(0);
    if (WorkerQueueLink* link = is_next ? place(*job).link : nullptr) return start(*job, *link);
    jobs_.enqueue(*job);
  }
  settle();
}

void Scheduler::offer_to_stream(Job& job, std::uint64_t stream_number) {
  Stream* stream = find_in(job.broker().space->streams, stream_number);
  WorkerQueueLink* link = stream != nullptr ? place(job, stream).link : nullptr;
  if (link == nullptr) return jobs_.give_back(job, Returned::yielded);
  if (!make_room(0)) return jobs_.give_back(job, Returned::full);
  start(job, *link);
}

void Scheduler::start(Job& job, WorkerQueueLink& link) {
  if (Throttle* throttle = job.queue().type->throttle) controls_.on_pushed(*throttle);
  jobs_.start(job, link);
}

std::optional<std::uint64_t> Scheduler::reclaim(Worker& worker, const codec::Claim& claim) {
  const bool is_finished = claim.reported_as != 0;
  if (is_finished && jobs_.reattach(*worker.gateway, claim)) return claim.reported_as;
  // A gateway may have many more results than slots. Their leases are brief, and memory still bounds them.
  if (!is_finished && worker.taken_slots >= codec::max_slots) return std::nullopt;
  const BrokerRecord* broker = find_in(worker.gateway->space->broker_records, claim.broker);
  const Job* job = broker != nullptr ? broker->jobs.find(claim.key) : nullptr;
  const bool is_counted = job != nullptr && !job->is_tombstone();
  if (!is_counted && !make_room(Lifecycle::unoffered_cost_bytes(claim.broker, claim.key))) return std::nullopt;
  const Lease* lease = jobs_.reclaim(worker, claim);
  return lease != nullptr ? std::optional(lease->id) : std::nullopt;
}

std::vector<const Job*> Scheduler::peek(const Worker& worker, std::uint32_t count) const {
  std::vector<const Job*> jobs;
  if (!worker.gateway->takes_jobs() || !outbox_.has_push_room()) return jobs;
  if (const Throttle* throttle = worker.type->throttle)
    count = static_cast<std::uint32_t>(std::min<std::uint64_t>(count, throttle->allowance(clock_.now())));
  const Job* last_attempt = nullptr;
  for (const Queue* queue : queues_of(worker, count)) {
    // Blocked jobs may stand between the ready ones, and a peek must not walk them all.
    append_first(queue->waiting, count + std::min<std::size_t>(queue->blocked_count, codec::max_peeked_jobs), jobs);
    if (!worker.stream->is_resting()) append_first(queue->bouncing, count, jobs);
    if (last_attempt == nullptr) last_attempt = queue->last_attempts.first();
  }
  std::erase_if(jobs, std::mem_fn(&Job::is_blocked));
  if (last_attempt != nullptr && worker.gateway->last_attempts_running == 0) jobs.push_back(last_attempt);
  const auto last = jobs.begin() + std::min<std::ptrdiff_t>(std::ssize(jobs), count);
  std::ranges::partial_sort(jobs, last, std::less(), &Job::place);
  jobs.erase(last, jobs.end());
  return jobs;
}

void Scheduler::pull(Worker& worker, std::uint32_t count) {
  const std::uint32_t capacity = worker.capacity;
  registry_.set_capacity(worker,
                         std::max(capacity, std::min<std::uint32_t>(worker.taken_slots + count, codec::max_slots)));
  dispatch();
  registry_.set_capacity(worker, capacity);
}

void Scheduler::settle() {
  // What is still over the limit without a waiting job is results that have outgrown their jobs.
  while (!make_room(0) && jobs_.drop_oldest_result()) mark<"a result is dropped for lack of room">();
  jobs_.trim_tombstones();
  dispatch();
}

/// Returning a job loses nothing, and dropping a result repeats its work. So results give way only to a job that can
/// run, and only while they take over half the memory: one absent broker must not stop all the others.
bool Scheduler::make_room(std::size_t more_bytes) {
  while (is_over_limit(more_bytes)) {
    keys_.balance();
    Job* job = next_to_shed();
    const bool could_start = job != nullptr && place(*job).obstacle == Obstacle::none;
    if (memory_.results_bytes > limits_.job_memory_bytes / 2 && (job == nullptr || could_start)) {
      jobs_.drop_oldest_result();
    } else if (job != nullptr) {
      mark<"a job is returned for lack of room">();
      jobs_.give_back(could_start ? shed_instead_of(*job, more_bytes) : *job, Returned::full);
    } else {
      return false;
    }
  }
  return true;
}

/// The least urgent job gives way, unless that would let a backlog which cannot move stop work which can.
Job* Scheduler::next_to_shed() {
  Job* least_urgent = backlog_.least_urgent();
  if (least_urgent == nullptr) return nullptr;
  const Queue& heaviest = backlog_.by_waiting_bytes().front();
  if (&heaviest == &least_urgent->queue() || place(*least_urgent).obstacle != Obstacle::workers_busy)
    return least_urgent;
  Job* other = Backlog::least_urgent_of(heaviest);
  const Obstacle obstacle = place(*other).obstacle;
  return obstacle == Obstacle::workers_busy || obstacle == Obstacle::none ? least_urgent : other;
}

/// A job that could start now is the last to give way. Otherwise a memory full of blocked jobs could keep out the very
/// one that they wait for.
Job& Scheduler::shed_instead_of(Job& startable, std::size_t more_bytes) {
  const std::size_t others_bytes = backlog_.waiting_bytes() - startable.cost_bytes();
  if (memory_.total_bytes() + more_bytes > limits_.job_memory_bytes + others_bytes) return startable;
  for (const Queue& queue : backlog_.by_waiting_bytes()) {
    Job* job = queue.parked.empty() ? Backlog::least_urgent_of(queue) : queue.parked.last();
    if (place(*job).obstacle != Obstacle::none) return *job;
  }
  return startable;
}

void Scheduler::dispatch() {
  keys_.balance();
  // Without room for pushes the types stay marked, since nothing else would mark them when there is room again.
  while (JobType* type = outbox_.has_push_room() ? backlog_.next_dispatchable() : nullptr) {
    Backlog::unmark(*type);
    // A worker for any tenant can take a job of every queue, so there is no need to mark each of them for it.
    const Choice next =
        type->has_free_worker_for_any_tenant() ? choose_among(type->ready_queues) : choose_among(type->marked_queues);
    if (next.job == nullptr) continue;
    Queue& queue = next.job->queue();
    warm_up(queue);
    start(*next.job, *next.placement.link);
    // Now, while the job's key is in the cache.
    keys_.balance();
    backlog_.end_turn(queue);
    backlog_.mark_dispatchable(*type);
  }
}

template <class Queues>
Scheduler::Choice Scheduler::choose_among(const Queues& queues) const {
  Choice best;
  absl::InlinedVector<Queue*, 4> stuck;
  queues.visit([&](Queue& queue) {
    if (best.job != nullptr && queue.turn.priority <= best.job->priority()) return false;
    const Choice choice = choose_in(queue);
    // The queues stay marked, for when Controls marks the type again.
    if (choice.placement.obstacle == Obstacle::paused || choice.placement.obstacle == Obstacle::rate_limited)
      return false;
    if (choice.job == nullptr) {
      stuck.push_back(&queue);
      return true;
    }
    if (best.job == nullptr || choice.job->priority() > best.job->priority()) best = choice;
    // The search goes on only if the queue owes its turn to a more urgent job that cannot go.
    return best.job->priority() < queue.turn.priority;
  });
  for (Queue* queue : stuck) Backlog::unmark(*queue);
  return best;
}

Scheduler::Choice Scheduler::choose_in(const Queue& queue) const {
  Placement placement;
  for (Job* job : candidates_of(queue)) {
    if (job == nullptr) break;
    placement = place(*job);
    if (placement.link != nullptr) return {job, placement};
  }
  return {nullptr, placement};
}

}  // namespace jobstream::core
