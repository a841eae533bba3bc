#include "tests/sim/audit.hpp"

#include "tests/sim/world.hpp"

namespace jobstream::sim {
namespace {

using core::Lane;
using core::Remnant;

struct QueueCount {
  std::size_t jobs = 0;
  std::size_t waiting = 0;
  std::size_t waiting_bytes = 0;
  std::size_t seats = 0;
};

class NamespaceAudit {
 public:
  NamespaceAudit(const core::Core& core, const core::Namespace& space, core::JobMemory& memory)
      : core_(core), space_(space), memory_(memory) {}

  void run(const core::NamespaceSample& gauges) {
    for (const auto& [name, broker] : space_.brokers) count_broker(*broker);
    for (const auto& [name, gateway] : space_.gateways) count_gateway(*gateway);
    for (const auto& [id, remnant] : space_.remnants) count_remnant(remnant);
    for (const auto& [id, queue] : space_.queues) check_queue(*queue);
    check(space_.permanent || !space_.brokers.empty() || core_.finished(),
          "a created namespace closes with its last broker");
    check(leases_with_jobs_ == active_ && leases_with_remnants_ == unmatched_, "each lease belongs to one job");

    core::TypeSample total;
    for (const core::TypeSample& type : gauges.types) {
      total.waiting += type.waiting;
      total.active += type.active;
      total.revoked_slots += type.revoked_slots;
      total.free_slots += type.free_slots;
    }
    check(total.waiting == waiting_ && total.active == active_, "the job gauges equal a recount");
    check(total.revoked_slots == revoked_slots_ && total.free_slots == free_slots_, "the slot gauges equal a recount");
    check(gauges.workers == workers_ && gauges.streams == streams_, "the registry gauges equal a recount");
    check(gauges.unmatched_leases == unmatched_ && gauges.kept_results == kept_, "the remnant gauges equal a recount");
  }

 private:
  void count_broker(const core::Broker& broker) {
    for (const core::Job* job : broker.jobs.sorted_by(&core::Job::offered_at)) {
      QueueCount& count = queues_[job->queue];
      if (count.jobs++ == 0) memory_.jobs_bytes += core::Backlog::cost_bytes(*job->queue);
      memory_.jobs_bytes += job->cost_bytes();
      check((job->lease == nullptr) == job->in_lane.is_linked(), "a job either waits or runs");
      const auto remnant = space_.remnants.find(core::RemnantOrder::View(broker.name, job->key()));
      check((remnant != space_.remnants.end()) == (job->lane == Lane::held),
            "an offered job's only remnant is its hold");
      if (job->lease != nullptr) {
        check(job->lease->job == job, "a job and its lease point at each other");
        ++active_;
        continue;
      }
      check(!job->targeted && !core_.draining(), "a job never waits in a drain, or if it names a stream");
      ++waiting_;
      ++count.waiting;
      count.waiting_bytes += job->cost_bytes();
    }
    for (const core::EventBatch& batch : broker.events.batches) memory_.events_bytes += batch.cost_bytes();
  }

  void count_gateway(const core::Gateway& gateway) {
    std::map<const core::Worker*, std::pair<std::uint32_t, std::uint32_t>> taken_and_revoked;
    std::uint32_t last_attempts = 0;
    for (const core::Lease* lease : gateway.leases.sorted_by(&core::Lease::id)) {
      ++taken_and_revoked[lease->worker].first;
      if (lease->revoked()) ++taken_and_revoked[lease->worker].second;
      if (lease->job != nullptr) ++leases_with_jobs_;
      if (lease->remnant != nullptr) ++leases_with_remnants_;
      if (lease->last_attempt) ++last_attempts;
      check(lease->revoked() || lease->deadline > core_.clock().now(), "a lease is revoked at its deadline");
    }
    check(last_attempts == gateway.last_attempts_running, "last attempts equal a recount");
    for (const auto& [id, worker] : gateway.workers) {
      check(std::pair(worker->taken, worker->revoked) == taken_and_revoked[worker.get()], "slots equal a recount");
      count_worker(*worker);
    }
    for (const core::Stream& stream : gateway.stream_order)
      check(!stream.workers.empty(), "a stream goes with its last worker");
    streams_ += gateway.streams.size();
  }

  void count_worker(const core::Worker& worker) {
    if (worker.stream == nullptr) return check(worker.taken > 0, "a removed worker goes with its last lease");
    const bool ready = worker.gateway->subscribed && worker.taken < worker.capacity;
    ++workers_;
    revoked_slots_ += worker.revoked;
    if (ready) free_slots_ += worker.capacity - worker.taken;
    for (const core::Seat& seat : worker.seats) {
      check(seat.in_turn.is_linked() == ready, "a worker is in turn exactly while it can take a job");
      ++queues_[seat.queue].seats;
    }
  }

  void count_remnant(const Remnant& remnant) {
    const auto [broker, key] = core::RemnantOrder::view(*remnant.id);
    memory_.remnants_bytes += core::Remnants::cost_bytes(broker, key, remnant.event.size());
    if (remnant.kind == Remnant::Kind::kept) ++kept_;
    if (remnant.kind != Remnant::Kind::unmatched)
      return check(remnant.by_expiry.is_linked(), "every result and hold expires");
    check(remnant.lease->remnant == &remnant, "an unmatched lease and its record point at each other");
    ++unmatched_;
  }

  void check_queue(const core::Queue& queue) {
    const QueueCount& count = queues_[&queue];
    check(count.jobs + count.seats > 0, "a queue goes with its last job and worker");
    check(count.jobs == queue.job_count && count.seats == queue.seat_count, "a queue's users equal a recount");
    check(count.waiting == queue.runnable.size() + queue.last_attempts.size() + queue.held.size(),
          "every waiting job is in its queue");
    check(count.waiting_bytes == queue.waiting_bytes, "a queue's bytes equal a recount");
    if (queue.in_stirred.is_linked()) return;
    for (const core::Seat& seat : queue.ready) {
      check(queue.runnable.empty(), "no job waits beside a free worker");
      check(queue.last_attempts.empty() || seat.worker->gateway->last_attempts_running > 0,
            "no last attempt waits beside a free gateway");
    }
  }

  const core::Core& core_;
  const core::Namespace& space_;
  core::JobMemory& memory_;
  std::map<const core::Queue*, QueueCount> queues_;
  std::size_t waiting_ = 0;
  std::size_t active_ = 0;
  std::size_t unmatched_ = 0;
  std::size_t kept_ = 0;
  std::size_t leases_with_jobs_ = 0;
  std::size_t leases_with_remnants_ = 0;
  std::size_t workers_ = 0;
  std::size_t streams_ = 0;
  std::size_t free_slots_ = 0;
  std::size_t revoked_slots_ = 0;
};

}  // namespace

void audit(const core::Core& core) {
  const core::Sample sample = core.sample();
  core::JobMemory recount;
  auto gauges = sample.namespaces.begin();
  for (const auto& [name, space] : core.namespaces()) NamespaceAudit(core, space, recount).run(*gauges++);
  check(recount.jobs_bytes == core.memory().jobs_bytes, "the jobs' bytes equal a recount");
  check(recount.remnants_bytes == core.memory().remnants_bytes, "the remnants' bytes equal a recount");
  check(recount.events_bytes == core.memory().events_bytes, "the unsent events' bytes equal a recount");
}

void audit_empty(const core::Core& core) {
  audit(core);
  check(core.memory().total_bytes() == 0, "in the end no memory is in use");
  for (const auto& [name, space] : core.namespaces()) {
    check(space.permanent && space.sessions.empty() && space.types.empty() && space.queues.empty() &&
              space.streams.empty() && space.remnants.empty(),
          "in the end nothing is left");
  }
}

}  // namespace jobstream::sim
