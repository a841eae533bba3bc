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

codec::StatusView status_of(const Namespace& space, const Clock& clock) {
  codec::StatusView status{space.name};
  for (const auto& [name, gateway] : space.gateways) {
    codec::PeerView view{name, gateway->epoch, clock.since(gateway->heard_at), gateway->subscribed};
    view.streams.reserve(gateway->streams.size());
    for (const Stream& stream : gateway->stream_order) view.streams.push_back(view_of(stream));
    status.gateways.push_back(std::move(view));
  }
  for (const auto& [name, broker] : space.brokers)
    status.brokers.push_back({name, broker->epoch, clock.since(broker->heard_at)});
  for (const auto& [name, type] : space.types) {
    status.job_types.push_back({name, type->waiting, type->active, oldest_waiting(*type, clock)});
  }
  std::ranges::sort(status.job_types, {}, &codec::JobTypeView::job_type);
  return status;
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
    series.oldest_waiting = std::max(series.oldest_waiting, oldest_waiting(*type, clock));
  }
  // By gateway rather than by type: that is the order of allocation, and several times faster with many workers.
  for (const auto& [name, gateway] : space.gateways) {
    for (const Stream& stream : gateway->stream_order) {
      TypeSample& series = sample.types[index_by_counters[stream.type->counters]];
      for (const Worker& worker : stream.workers) {
        if (worker.in_turn.is_linked()) series.free_slots += worker.capacity - worker.taken;
        series.revoked_slots += worker.revoked;
      }
    }
  }
  return sample;
}

}  // namespace jobstream::core
