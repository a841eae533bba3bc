#include "sidecar/core/dispatch/scheduler.hpp"

#include "codec/base/marks.hpp"
#include "sidecar/core/dispatch/placement.hpp"

namespace jobstream::core {
namespace {

using codec::Returned;

/// The jobs that may go out next from a queue, oldest first, and then nulls.
std::array<Job*, 3> candidates_of(Queue& queue) {
  const auto first_of = [](Queue::Jobs& jobs) { return jobs.empty() ? nullptr : &jobs.front(); };
  std::array jobs{first_of(queue.waiting), first_of(queue.last_attempts), first_of(queue.bouncing)};
  if (jobs[1] != nullptr || jobs[2] != nullptr)
    std::ranges::sort(jobs, {}, [](const Job* job) { return job != nullptr ? job->offered_at() : never; });
  return jobs;
}

}  // namespace

void Scheduler::offer(Broker& broker, const codec::OfferedJob& offer) {
  if (Receipt* receipt = broker.receipts.empty() ? nullptr : broker.receipts.find(offer.key))
    jobs_.reopen(broker, *receipt, offer);
  Job* record = broker.record->jobs.find(offer.key);
  if (record != nullptr && record->is_offered()) return;
  if (record != nullptr) jobs_.match(*record, offer);
  if (record != nullptr && record->state() == JobState::finished) return jobs_.deliver(*record);
  if (offer.encoded_bytes > limits_.max_job_bytes) return jobs_.refuse(broker, offer.key, Returned::too_large);
  if (jobs_.is_draining())
    return jobs_.refuse(broker, offer.key, Returned::draining, !offer.again && record == nullptr);
  // A broker that does not confirm its results must not take the room of all the others.
  if (broker.receipts_bytes > limits_.job_memory_bytes / 2) return jobs_.refuse(broker, offer.key, Returned::full);
  if (record != nullptr && record->state() == JobState::running && !make_room(offer.encoded_bytes)) {
    mark<"there is no room to take over a lease">();
    return jobs_.refuse(broker, offer.key, Returned::full);
  }

  Job* job = jobs_.admit(broker, offer, record);
  if (job != nullptr && offer.stream) {
    offer_to_stream(*job, *offer.stream);
  } else if (job != nullptr) {
    // A job with nothing ahead of it need not go through its queue.
    const bool is_next = job->queue().waiting_bytes == 0 && !backlog_.any_dispatchable() && !is_over_limit(0);
    if (WorkerQueueLink* link = is_next ? find_placement(*job, outbox_).link : nullptr) return jobs_.start(*job, *link);
    jobs_.enqueue(*job);
  }
  settle();
}

void Scheduler::offer_to_stream(Job& job, std::uint64_t stream_number) {
  Stream* stream = find_in(job.broker().space->streams, stream_number);
  WorkerQueueLink* link = stream != nullptr ? find_placement(job, outbox_, stream).link : nullptr;
  if (link == nullptr) return jobs_.give_back(job, Returned::yielded);
  if (!make_room(0)) return jobs_.give_back(job, Returned::full);
  jobs_.start(job, *link);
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
  if (!worker.gateway->subscribed || !outbox_.has_push_room()) return jobs;
  const auto add_oldest = [&](const Queue::Jobs& list) {
    const std::size_t end = jobs.size() + count;
    for (auto job = list.begin(); job != list.end() && jobs.size() < end; ++job) jobs.push_back(&*job);
  };
  const Job* last_attempt = nullptr;
  for (const WorkerQueueLink& link : worker.queues) {
    const Queue& queue = *link.queue;
    add_oldest(queue.waiting);
    if (!worker.stream->is_resting()) add_oldest(queue.bouncing);
    if (last_attempt == nullptr && !queue.last_attempts.empty()) last_attempt = &queue.last_attempts.front();
  }
  if (last_attempt != nullptr && worker.gateway->last_attempts_running == 0) jobs.push_back(last_attempt);
  std::ranges::sort(jobs, {}, &Job::offered_at);
  jobs.resize(std::min<std::size_t>(jobs.size(), count));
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
    Job* job = backlog_.most_expendable();
    const bool results_crowd = memory_.results_bytes > limits_.job_memory_bytes / 2;
    if (results_crowd && (job == nullptr || find_placement(*job, outbox_).obstacle == Obstacle::none)) {
      jobs_.drop_oldest_result();
    } else if (job != nullptr) {
      mark<"a job is returned for lack of room">();
      jobs_.give_back(*job, Returned::full);
    } else {
      return false;
    }
  }
  return true;
}

void Scheduler::dispatch() {
  // Each queue sends one job and then goes to the back, so that tenants share the workers that they have in common.
  while (Queue* queue = backlog_.next_dispatchable()) {
    Job* job = nullptr;
    Placement placement;
    for (Job* candidate : candidates_of(*queue)) {
      if (candidate == nullptr || placement.link != nullptr) break;
      job = candidate;
      placement = find_placement(*job, outbox_);
      // The queue stays marked, since nothing else would mark it when there is room again.
      if (placement.obstacle == Obstacle::pushes_backed_up) return;
    }
    Backlog::unmark(*queue);
    if (placement.link == nullptr) continue;
    jobs_.start(*job, *placement.link);
    backlog_.mark_dispatchable(*queue);
  }
}

}  // namespace jobstream::core
