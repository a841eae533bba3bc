#include "sidecar/core/inspect.hpp"

#include <algorithm>

namespace jobstream::core {
namespace {

codec::StreamView view_of(const Stream& stream) {
  codec::StreamView view{stream.number, stream.gateway->name, stream.profile->job_type, &stream.profile->properties};
  for (const Worker& worker : stream.workers)
    view.workers.push_back({worker.id, worker.capacity, worker.taken, worker.revoked});
  return view;
}

std::string_view why_waiting(const Job& job) {
  if (job.lane == Lane::held) return "held";
  const JobType& type = *job.queue->type;
  if (type.streams.empty()) return "no_worker";
  if (job.queue->seat_count == 0) return "no_worker_for_tenant";
  const bool subscribed = std::ranges::any_of(type.streams, [&](const Stream& stream) {
    return stream.gateway->subscribed && stream.profile->serves(type.name, job.queue->tenant);
  });
  return subscribed ? "workers_busy" : "not_subscribed";
}

void describe_lease(codec::JobView& view, const Lease& lease, const Clock& clock) {
  view.gateway = lease.worker->gateway->name;
  view.worker_id = lease.worker->id;
  view.deadline_unix_ms = clock.unix_ms_at(lease.deadline);
}

codec::JobView view_of(const Job& job, const Clock& clock) {
  codec::JobView view{job.broker->name, job.key(), job.queue->type->name, job.queue->tenant, job.attempt};
  if (job.lease != nullptr) {
    view.state = "active";
    describe_lease(view, *job.lease, clock);
  } else {
    view.state = "waiting";
    view.waiting = clock.since(job.offered_at);
    view.why = why_waiting(job);
  }
  return view;
}

codec::JobView view_of(const Remnant& remnant, const Clock& clock) {
  const auto [broker, key] = RemnantOrder::view(*remnant.id);
  const Provenance& from = remnant.provenance;
  codec::JobView view{broker, key, from.profile->job_type, from.tenant(), from.attempt, "kept"};
  if (remnant.lease != nullptr) {
    view.state = "unmatched";
    describe_lease(view, *remnant.lease, clock);
  }
  return view;
}

Millis oldest_waiting(const JobType& type, const Clock& clock) {
  if (type.waiting == 0) return {};
  Instant oldest = never;
  for (const Queue& queue : type.queues) {
    for (const Queue::Jobs* lane : {&queue.runnable, &queue.last_attempts, &queue.held}) {
      if (!lane->empty()) oldest = std::min(oldest, lane->front().offered_at);
    }
  }
  return clock.since(oldest);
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

std::vector<codec::JobView> find_jobs(const Namespace& space, codec::KeyView key, const Clock& clock) {
  std::vector<codec::JobView> jobs;
  for (const auto& [name, broker] : space.brokers) {
    if (const Job* job = broker->jobs.find(key)) jobs.push_back(view_of(*job, clock));
  }
  // Remnants are sorted by broker name, so this visits each name once.
  for (auto first = space.remnants.begin(); first != space.remnants.end();) {
    const std::string& broker = first->first.first;
    const auto found = space.remnants.find(RemnantOrder::View(broker, key));
    if (found != space.remnants.end() && found->second.kind != Remnant::Kind::hold)
      jobs.push_back(view_of(found->second, clock));
    first = space.remnants.lower_bound(RemnantOrder::View(broker + '\0', {}));
  }
  return jobs;
}

std::optional<codec::Buffer> StatusWalk::step(const Namespaces& namespaces, const Clock& clock) {
  const auto found = namespaces.find(space_);
  if (found == namespaces.end()) return writer_.finish({}, {});
  const Namespace& space = found->second;
  if (gateway_.empty()) writer_.expect(space.worker_count);
  if (!add_gateways(space, clock)) return std::nullopt;

  std::vector<codec::PeerView> brokers;
  brokers.reserve(space.brokers.size());
  for (const auto& [name, broker] : space.brokers)
    brokers.push_back({name, broker->epoch, clock.since(broker->heard_at)});
  std::vector<codec::JobTypeView> types;
  types.reserve(space.types.size());
  for (const auto& [name, type] : space.types)
    types.push_back({name, type->waiting, type->active, oldest_waiting(*type, clock)});
  std::ranges::sort(types, {}, &codec::JobTypeView::job_type);
  return writer_.finish(brokers, types);
}

bool StatusWalk::add_gateways(const Namespace& space, const Clock& clock) {
  constexpr std::size_t workers_per_slice = 1000;
  std::size_t workers = 0;
  for (auto entry = space.gateways.lower_bound(gateway_); entry != space.gateways.end(); ++entry) {
    const Gateway& gateway = *entry->second;
    const auto& streams = gateway.stream_order;
    auto stream = streams.begin();
    if (gateway.name != gateway_) {
      writer_.start_gateway({gateway.name, gateway.epoch, clock.since(gateway.heard_at), gateway.subscribed});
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
                         .unmatched_leases = space.remnants_by_kind[codec::index_of(Remnant::Kind::unmatched)],
                         .kept_results = space.remnants_by_kind[codec::index_of(Remnant::Kind::kept)]};
  absl::flat_hash_map<const TypeCounters*, std::size_t> index_by_counters;
  for (const auto& [name, type] : space.types) {
    const auto [entry, is_new] = index_by_counters.try_emplace(type->counters, sample.types.size());
    if (is_new) sample.types.push_back({std::string(type->own_counters ? name : other_types_label), *type->counters});
    TypeSample& series = sample.types[entry->second];
    series.waiting += type->waiting;
    series.active += type->active;
    series.free_slots += type->free_slots;
    series.revoked_slots += type->revoked_slots;
    series.oldest_waiting = std::max(series.oldest_waiting, oldest_waiting(*type, clock));
  }
  return sample;
}

}  // namespace jobstream::core
