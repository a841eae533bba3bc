#include "tests/sim/audit.hpp"

#include "tests/sim/world.hpp"

namespace jobstream::sim {
namespace {

using core::JobState;

struct QueueCount {
  std::size_t jobs = 0;
  std::size_t waiting = 0;
  std::size_t waiting_bytes = 0;
  std::size_t workers = 0;
  std::size_t subscribed_workers = 0;
};

class NamespaceAudit {
 public:
  NamespaceAudit(const core::Core& core, const core::Namespace& space, core::JobMemory& memory)
      : core_(core), space_(space), memory_(memory) {}

  void run(const core::NamespaceSample& gauges) {
    for (const auto& [name, broker] : space_.brokers) count_session(*broker);
    for (const auto& [name, broker] : space_.broker_records) count_broker(*broker);
    for (const auto& [name, gateway] : space_.gateways) count_gateway(*gateway);
    for (const auto& [id, queue] : space_.queues) check_queue(*queue);
    check(space_.permanent || !space_.brokers.empty() || core_.finished() ||
              (space_.in_deserted.is_linked() && space_.closes_at > core_.clock().now()),
          "a created namespace closes with its last broker, or waits a while for one");
    check(good_leases_ == active_ + unmatched_, "each lease belongs to one job");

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
    check(gauges.unmatched_leases == unmatched_ && gauges.kept_results == kept_,
          "the gauges of jobs without an offer equal a recount");
  }

 private:
  void count_session(const core::Broker& broker) {
    for (const core::Receipt& receipt : broker.receipts) memory_.receipts_bytes += receipt.cost_bytes();
    const core::EventChannel& events = broker.events;
    memory_.events_bytes += events.open_bytes();
    for (const core::Message& message : events.sealed) memory_.events_bytes += message.cost_bytes;
  }

  void count_broker(const core::BrokerRecord& broker) {
    check(broker.session == core::find_in(space_.brokers, broker.name), "a broker's record knows its session");
    check(broker.session != nullptr || !broker.jobs.empty(), "a broker's record goes with its last session and job");
    for (const core::Job& job : broker.jobs) {
      check(job.lease() == nullptr || job.lease()->job == &job, "a job and its lease point at each other");
      job.is_offered() ? count_offered(job) : count_unoffered(job);
    }
  }

  void count_offered(const core::Job& job) {
    const core::Queue& queue = job.queue();
    QueueCount& count = queues_[&queue];
    if (count.jobs++ == 0) memory_.offered_bytes += core::Backlog::cost_bytes(queue);
    memory_.offered_bytes += job.cost_bytes();
    check((job.lease() == nullptr) == job.in_queue.is_linked(), "an offered job either waits or runs");
    if (job.lease() != nullptr) {
      const core::Provenance& worker = job.lease()->provenance;
      check(worker.profile->job_type == queue.type->name && worker.tenant() == queue.tenant,
            "a job runs on a worker that serves it");
      ++active_;
      return;
    }
    check(!job.names_stream(), "a job that names a stream never waits");
    check(!core_.draining() || (job.state() == JobState::held && job.lost_leases() > 0),
          "in a drain, a job waits only for the gateway that lost it");
    ++waiting_;
    ++count.waiting;
    count.waiting_bytes += job.cost_bytes();
  }

  void count_unoffered(const core::Job& job) {
    const std::size_t cost_bytes = core::Lifecycle::unoffered_cost_bytes(job.broker().name, job.key());
    if (job.is_tombstone()) {
      memory_.tombstones_bytes += cost_bytes;
    } else if (job.state() == JobState::finished) {
      memory_.results_bytes += cost_bytes + job.result()->event.size();
      ++kept_;
    } else {
      memory_.unoffered_bytes += cost_bytes;
      if (job.state() == JobState::running) ++unmatched_;
    }
  }

  void count_gateway(const core::Gateway& gateway) {
    std::map<const core::Worker*, std::pair<std::uint32_t, std::uint32_t>> taken_and_revoked;
    std::uint32_t last_attempts = 0;
    for (const core::Lease* lease : gateway.leases.sorted_by(&core::Lease::id)) {
      ++taken_and_revoked[lease->worker].first;
      if (lease->is_revoked()) ++taken_and_revoked[lease->worker].second;
      if (!lease->is_revoked()) ++good_leases_;
      if (lease->is_last_attempt) ++last_attempts;
      check(lease->is_revoked() || lease->deadline > core_.clock().now(), "a lease is revoked at its deadline");
    }
    check(last_attempts == gateway.last_attempts_running, "last attempts equal a recount");
    for (const auto& [id, worker] : gateway.workers) {
      check(std::pair(worker->taken_slots, worker->revoked_slots) == taken_and_revoked[worker.get()],
            "slots equal a recount");
      count_worker(*worker);
    }
    for (const core::Stream& stream : gateway.stream_order)
      check(!stream.workers.empty(), "a stream goes with its last worker");
    streams_ += gateway.streams.size();
  }

  void count_worker(const core::Worker& worker) {
    if (worker.stream == nullptr) return check(worker.taken_slots > 0, "a removed worker goes with its last lease");
    const bool ready = worker.gateway->subscribed && worker.taken_slots < worker.capacity;
    ++workers_;
    revoked_slots_ += worker.revoked_slots;
    if (ready) free_slots_ += worker.capacity - worker.taken_slots;
    for (const core::WorkerQueueLink& link : worker.queues) {
      check(link.in_free_workers.is_linked() == ready, "a worker counts as free exactly while it can take a job");
      ++queues_[link.queue].workers;
      if (worker.gateway->subscribed) ++queues_[link.queue].subscribed_workers;
    }
  }

  void check_queue(const core::Queue& queue) {
    const QueueCount& count = queues_[&queue];
    check(count.jobs + count.workers > 0, "a queue goes with its last job and worker");
    check(count.jobs == queue.job_count && count.workers == queue.worker_count &&
              count.subscribed_workers == queue.subscribed_worker_count,
          "a queue's users equal a recount");
    check(
        count.waiting == queue.waiting.size() + queue.last_attempts.size() + queue.bouncing.size() + queue.held.size(),
        "every waiting job is in its queue");
    check(count.waiting_bytes == queue.waiting_bytes, "a queue's bytes equal a recount");
    if (queue.in_dispatchable.is_linked()) return;
    for (const core::WorkerQueueLink& link : queue.free_workers) {
      check(queue.waiting.empty(), "no job waits beside a free worker");
      check(queue.bouncing.empty() || link.worker->stream->is_resting(),
            "no bouncing job waits beside a rested worker");
      check(queue.last_attempts.empty() || link.worker->gateway->last_attempts_running > 0,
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
  std::size_t good_leases_ = 0;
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
  check(recount.offered_bytes == core.memory().offered_bytes, "the offered jobs' bytes equal a recount");
  check(recount.unoffered_bytes == core.memory().unoffered_bytes, "the other jobs' bytes equal a recount");
  check(recount.results_bytes == core.memory().results_bytes, "the results' bytes equal a recount");
  check(recount.receipts_bytes == core.memory().receipts_bytes, "the receipts' bytes equal a recount");
  check(recount.tombstones_bytes == core.memory().tombstones_bytes, "the tombstones' bytes equal a recount");
  check(recount.events_bytes == core.memory().events_bytes, "the unsent events' bytes equal a recount");
}

void audit_empty(const core::Core& core) {
  audit(core);
  check(core.memory().total_bytes() + core.memory().tombstones_bytes == 0, "in the end no memory is in use");
  for (const auto& [name, space] : core.namespaces()) {
    check(space.permanent && space.sessions.empty() && space.types.empty() && space.queues.empty() &&
              space.streams.empty() && space.broker_records.empty(),
          "in the end nothing is left");
  }
}

}  // namespace jobstream::sim
