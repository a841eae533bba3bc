#include "sidecar/core/inspect/inspect.hpp"

#include <algorithm>

#include "sidecar/core/dispatch/placement.hpp"

namespace jobstream::core {
namespace {

codec::StreamView view_of(const Stream& stream) {
  codec::StreamView view{stream.number, stream.gateway->name, stream.profile->job_type, &stream.profile->properties};
  for (const Worker& worker : stream.workers)
    view.workers.push_back({worker.id, worker.capacity, worker.taken_slots, worker.revoked_slots});
  return view;
}

codec::JobView view_of_offered(const Job& job, const Outbox& outbox, const Clock& clock) {
  codec::JobView view{job.broker().name,  job.key(),     job.queue().type->name,
                      job.queue().tenant, job.attempt(), "active"};
  if (job.state() == JobState::running) return view;
  view.state = "waiting";
  view.waiting = clock.since(job.offered_at());
  view.why = codec::name_of(find_placement(job, outbox, clock).obstacle);
  return view;
}

/// Without an offer, all that is known of a job's type comes from the worker that has or had it.
codec::JobView view_of_unoffered(const Job& job, const Provenance& from, std::string_view state) {
  return {job.broker().name, job.key(), from.profile->job_type, from.tenant(), from.attempt, state};
}

std::optional<codec::JobView> view_of(const Job& job, const Outbox& outbox, const Clock& clock) {
  if (job.result() != nullptr) return view_of_unoffered(job, job.result()->provenance, "kept");
  const Lease* lease = job.lease();
  if (!job.is_offered() && lease == nullptr) return std::nullopt;
  codec::JobView view =
      job.is_offered() ? view_of_offered(job, outbox, clock) : view_of_unoffered(job, lease->provenance, "unmatched");
  if (lease != nullptr) {
    view.gateway = lease->worker->gateway->name;
    view.worker_id = lease->worker->id;
    view.deadline_unix_ms = clock.unix_ms_at(lease->deadline);
    view.running = clock.since(lease->started_at);
  }
  view.priority = job.priority();
  view.concurrency_key = job.concurrency_key_text();
  view.progress = job.checkpoint();
  return view;
}

Millis oldest_waiting(const JobType& type, const Clock& clock) {
  if (type.waiting == 0) return {};
  Instant oldest = never;
  const auto consider = [&oldest](const Job& job) { oldest = std::min(oldest, job.offered_at()); };
  for (const Queue& queue : type.queues) {
    for (const Queue::Jobs* jobs : queue.all_lists()) jobs->visit_firsts(consider);
  }
  return clock.since(oldest);
}

void count_blocked(CountBy<Block>& counts, JobType& type, const Clock& clock) {
  if (type.waiting == 0) return;
  for (Queue& queue : type.queues) {
    const Obstacle obstacle = find_placement(queue, clock).obstacle;
    if (obstacle == Obstacle::paused) {
      counts[codec::index_of(Block::paused)] += type.waiting;
      return;
    }
    counts[codec::index_of(Block::concurrency_limit)] += queue.blocked_count;
    if (obstacle == Obstacle::rate_limited) counts[codec::index_of(Block::rate_limited)] += queue.ready_count;
    if (obstacle == Obstacle::cordoned) counts[codec::index_of(Block::cordoned)] += queue.ready_count;
  }
}

codec::JobTypeView view_of(JobType& type, const Clock& clock) {
  codec::JobTypeView view{type.name, type.waiting, type.active, oldest_waiting(type, clock)};
  CountBy<Block> blocked{};
  count_blocked(blocked, type, clock);
  for (std::size_t reason = 0; reason < blocked.size(); ++reason) {
    if (blocked[reason] > 0) view.blocked.emplace_back(codec::names<Block>[reason], blocked[reason]);
  }
  view.is_counted = type.series != nullptr;
  view.completed = type.counters->completed;
  view.failed = type.counters->failed;
  return view;
}

std::vector<ThrottleSample> sample_throttles(const Namespace& space) {
  std::vector<ThrottleSample> samples;
  for (const auto& [name, throttle] : space.throttles)
    samples.push_back({name, throttle.is_paused, throttle.per_second});
  for (const auto& [label, series] : space.type_series) {
    if (!space.throttles.contains(label)) samples.push_back({series->label});
  }
  return samples;
}

void add_gauges(TypeSample& sample, JobType& type, const Clock& clock) {
  sample.waiting += type.waiting;
  sample.active += type.active;
  sample.free_slots += type.free_slots;
  sample.revoked_slots += type.revoked_slots;
  sample.oldest_waiting = std::max(sample.oldest_waiting, oldest_waiting(type, clock));
  count_blocked(sample.blocked, type, clock);
}

}  // namespace

std::vector<codec::StreamView> find_workers(const Namespace& space, const codec::FindWorkers& query) {
  std::vector<codec::StreamView> streams;
  if (const JobType* type = find_in(space.types, query.job_type)) {
    for (const Stream& stream : type->streams) {
      if (!query.tenant || stream.profile->serves(query.job_type, *query.tenant)) streams.push_back(view_of(stream));
    }
  }
  return streams;
}

std::vector<codec::JobView> find_jobs(const Namespace& space, codec::KeyView key, const Outbox& outbox,
                                      const Clock& clock) {
  std::vector<codec::JobView> jobs;
  for (const auto& [name, broker] : space.broker_records) {
    const Job* job = broker->jobs.find(key);
    if (const auto view = job != nullptr ? view_of(*job, outbox, clock) : std::nullopt) jobs.push_back(*view);
  }
  return jobs;
}

void describe_remembered(const BrokerRecord& broker, bool list_keys, codec::Welcome& welcome) {
  constexpr std::size_t max_list_bytes = 4 * mebibyte;
  constexpr std::size_t key_framing_bytes = 9;
  std::vector<Key> keys;
  std::size_t list_bytes = 0;
  for (const Job& job : broker.jobs) {
    // An offer that continued such a failure's run would be answered with it, though it may be the retry.
    if (job.is_tombstone() || (job.result() != nullptr && job.result()->may_be_stored && job.result()->is_failure))
      continue;
    welcome.remembered = true;
    list_bytes += key_framing_bytes + job.key().text.size();
    if (!list_keys || list_bytes > max_list_bytes) return;
    keys.push_back(job.key().to_key());
  }
  if (welcome.remembered) welcome.remembered_keys = std::move(keys);
}

std::optional<codec::Buffer> StatusWalk::step(const Namespaces& namespaces, const Clock& clock) {
  const auto found = namespaces.find(space_);
  if (found == namespaces.end()) return writer_.finish({}, {}, {});
  const Namespace& space = found->second;
  if (gateway_.empty()) writer_.expect(space.worker_count);
  if (!add_gateways(space, clock)) return std::nullopt;

  std::vector<codec::PeerView> brokers;
  brokers.reserve(space.brokers.size());
  for (const auto& [name, broker] : space.brokers)
    brokers.push_back(
        {.name = name, .epoch = broker->epoch, .silent = clock.since(broker->heard_at), .term = broker->term});
  std::vector<codec::JobTypeView> types;
  types.reserve(space.types.size());
  for (const auto& [name, type] : space.types) types.push_back(view_of(*type, clock));
  std::ranges::sort(types, {}, &codec::JobTypeView::job_type);
  std::vector<Control> controls;
  for (const auto& [id, record] : space.controls) {
    if (record.is_in_force) controls.push_back(record.control);
  }
  return writer_.finish(brokers, types, controls);
}

bool StatusWalk::add_gateways(const Namespace& space, const Clock& clock) {
  constexpr std::size_t workers_per_slice = 1000;
  std::size_t workers = 0;
  for (auto entry = space.gateways.lower_bound(gateway_); entry != space.gateways.end(); ++entry) {
    const Gateway& gateway = *entry->second;
    const auto& streams = gateway.stream_order;
    auto stream = streams.begin();
    if (gateway.name != gateway_) {
      writer_.start_gateway({gateway.name, gateway.epoch, clock.since(gateway.heard_at), gateway.subscribed,
                             gateway.is_cordoned, gateway.leases.size()});
      gateway_ = gateway.name;
      gateway_serial_ = gateway.serial;
    } else if (gateway.serial != gateway_serial_) {
      continue;
    } else if (const Stream* next = find_in(space.streams, next_stream_)) {
      stream = streams.iterator_to(*next);
    } else {
      while (stream != streams.end() && stream->number < next_stream_) ++stream;
    }
    for (; stream != streams.end(); ++stream) {
      next_stream_ = stream->number;
      if (workers >= workers_per_slice) return false;
      const codec::StreamView view = view_of(*stream);
      writer_.add_stream(view);
      workers += view.workers.size();
    }
  }
  return true;
}

NamespaceSample sample_of(const Namespace& space, const Clock& clock) {
  NamespaceSample sample{.name = space.name,
                         .counters = space.counters,
                         .gateways = space.gateways.size(),
                         .brokers = space.brokers.size(),
                         .streams = space.streams.size(),
                         .workers = space.worker_count,
                         .unmatched_leases = space.unmatched_leases,
                         .kept_results = space.kept_results,
                         .throttles = sample_throttles(space)};
  for (const auto& [name, gateway] : space.gateways) sample.cordoned_gateways += gateway->is_cordoned ? 1 : 0;
  for (const auto& [label, series] : space.type_series) {
    TypeSample& labelled = sample.types.emplace_back(TypeSample{series->label, series->counters});
    if (JobType* type = find_in(space.types, label)) add_gauges(labelled, *type, clock);
  }
  if (!space.other_types_counters) return sample;
  TypeSample& others =
      sample.types.emplace_back(TypeSample{std::string(other_types_label), *space.other_types_counters});
  for (const auto& [name, type] : space.types) {
    if (type->series == nullptr) add_gauges(others, *type, clock);
  }
  return sample;
}

}  // namespace jobstream::core
