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
  std::size_t available_workers = 0;
  std::size_t cordoned_workers = 0;
  std::size_t ready = 0;
  std::size_t blocked = 0;
};

struct KeyCount {
  std::size_t references = 0;
  std::size_t running = 0;
  std::size_t in_line = 0;
  std::size_t kept_places = 0;
};

template <class Node, ListHook Node::*hook, auto place_of>
std::size_t size_of(const core::Line<Node, hook, place_of>& line) {
  std::size_t size = 0;
  const Node* previous = nullptr;
  line.visit([&](const Node& node) {
    check(previous != nullptr ? std::invoke(place_of, *previous) < std::invoke(place_of, node) : &node == line.first(),
          "a line is in order");
    previous = &node;
    return ++size > 0;
  });
  check(previous == line.last(), "a line knows its last");
  return size;
}

class NamespaceAudit {
 public:
  NamespaceAudit(const core::Core& core, const core::Namespace& space, core::JobMemory& memory)
      : core_(core), space_(space), memory_(memory) {}

  void run(const core::NamespaceSample& gauges) {
    for (const auto& [name, broker] : space_.brokers) count_session(*broker);
    for (const auto& [name, broker] : space_.broker_records) count_broker(*broker);
    for (const auto& [name, gateway] : space_.gateways) count_gateway(*gateway);
    for (const auto& [id, queue] : space_.queues) check_queue(*queue);
    for (const core::ConcurrencyKey& key : space_.concurrency_keys) check_key(key);
    for (const auto& [name, type] : space_.types) {
      const auto ready =
          std::ranges::count_if(type->queues, [](const core::Queue& queue) { return queue.ready_count > 0; });
      check(std::cmp_equal(ready, size_of(type->ready_queues)) &&
                std::cmp_equal(std::ranges::count_if(type->queues, &core::Queue::is_marked),
                               size_of(type->marked_queues)),
            "a queue has a turn exactly while it has a ready job");
    }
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
      if (job.concurrency_key() != nullptr) count_at_key(job);
      job.is_offered() ? count_offered(job) : count_unoffered(job);
    }
  }

  void count_at_key(const core::Job& job) {
    KeyCount& count = keys_[job.concurrency_key()];
    ++count.references;
    if (job.state() == JobState::held) ++count.running;
    if (job.state() == JobState::waiting && (job.is_offered() || job.keeps_place())) ++count.in_line;
    if (job.keeps_place()) ++count.kept_places;
    check(!job.keeps_place() || job.broker().session != nullptr, "a kept place goes with its broker's session");
    check(job.lease() == nullptr || job.lease()->concurrency_key == job.concurrency_key(),
          "a lease counts towards its job's key");
  }

  void check_key(const core::ConcurrencyKey& key) {
    const KeyCount& count = keys_[&key];
    check(count.references > 0, "a concurrency key goes with its last job and lease");
    check(count.references == key.references && count.running == key.running &&
              count.in_line == size_of(key.admitted) + size_of(key.blocked) && count.kept_places == key.kept_places,
          "a concurrency key's counts equal a recount");
    if (key.in_unbalanced.is_linked()) return;
    const std::size_t room = key.limit - std::min(key.limit, key.running);
    check(key.admitted_count == size_of(key.admitted) && key.admitted_count == std::min(room, count.in_line),
          "a key admits as many jobs as its limit has room for");
    check(key.admitted.empty() || key.blocked.empty() || key.admitted.last()->place < key.blocked.first()->place,
          "a key admits its jobs in order");
  }

  void count_offered(const core::Job& job) {
    const core::Queue& queue = job.queue();
    QueueCount& count = queues_[&queue];
    if (count.jobs++ == 0) memory_.offered_bytes += core::Backlog::cost_bytes(queue);
    memory_.offered_bytes += job.cost_bytes();
    check((job.lease() == nullptr) == job.is_queued(), "an offered job either waits or runs");
    if (job.lease() != nullptr) {
      const core::Provenance& worker = job.lease()->provenance;
      check(worker.profile->serves(queue.type->name, queue.tenant) == worker.tenant_index,
            "a job runs on a worker that serves it");
      ++active_;
      return;
    }
    check(!job.names_stream(), "a job that names a stream never waits");
    check(!core_.draining() || (job.state() == JobState::held && job.lost_leases() > 0),
          "in a drain, a job waits only for the gateway that lost it");
    ++waiting_;
    ++count.waiting;
    if (job.state() == JobState::waiting) ++(job.is_blocked() ? count.blocked : count.ready);
    count.waiting_bytes += job.cost_bytes();
  }

  void count_unoffered(const core::Job& job) {
    const std::size_t cost_bytes =
        core::Lifecycle::unoffered_cost_bytes(job.broker().name, job.key()) + job.steering_bytes();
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
      if (lease->concurrency_key != nullptr) {
        ++keys_[lease->concurrency_key].references;
        ++keys_[lease->concurrency_key].running;
      }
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
    const bool ready = worker.gateway->takes_jobs() && worker.taken_slots < worker.capacity;
    ++workers_;
    revoked_slots_ += worker.revoked_slots;
    if (ready) free_slots_ += worker.capacity - worker.taken_slots;
    for (const core::WorkerQueueLink& link : worker.queues) {
      check(link.in_free_workers.is_linked() == ready, "a worker counts as free exactly while it can take a job");
      ++queues_[link.queue].workers;
      if (worker.gateway->takes_jobs()) ++queues_[link.queue].available_workers;
      if (worker.gateway->is_cordoned) ++queues_[link.queue].cordoned_workers;
    }
  }

  void check_queue(const core::Queue& queue) {
    const QueueCount& count = queues_[&queue];
    check(count.jobs + count.workers > 0, "a queue goes with its last job and worker");
    check(count.jobs == queue.job_count && count.workers == queue.worker_count &&
              count.available_workers == queue.available_worker_count &&
              count.cordoned_workers == queue.cordoned_worker_count,
          "a queue's users equal a recount");
    std::size_t listed = 0;
    for (const core::Queue::Jobs* jobs : queue.all_lists()) listed += size_of(*jobs);
    check(count.waiting == listed && count.waiting == count.ready + count.blocked + size_of(queue.held),
          "every waiting job is in its queue");
    check(queue.waiting.empty() || !queue.waiting.first()->is_blocked(), "no blocked job is in the way of others");
    check(count.ready == queue.ready_count && count.blocked == queue.blocked_count, "a queue's jobs equal a recount");
    check(count.waiting_bytes == queue.waiting_bytes, "a queue's bytes equal a recount");
    const core::JobType& type = *queue.type;
    const bool is_throttled = type.throttle != nullptr && type.throttle->allowance(core_.clock().now()) == 0;
    if (type.in_dispatchable.is_linked() || is_throttled) return;
    check_nothing_could_go(queue, queue);
    if (type.any_tenant_queue != nullptr) check_nothing_could_go(queue, *type.any_tenant_queue);
  }

  static void check_nothing_could_go(const core::Queue& queue, const core::Queue& workers_queue) {
    for (const core::WorkerQueueLink& link : workers_queue.free_workers) {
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
  std::map<const core::ConcurrencyKey*, KeyCount> keys_;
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
              space.streams.empty() && space.broker_records.empty() && space.concurrency_keys.empty(),
          "in the end nothing is left");
  }
}

}  // namespace jobstream::sim
