#include "sidecar/core/dispatch/warm_up.hpp"

#include <absl/container/inlined_vector.h>

#include "codec/base/prefetch.hpp"

namespace jobstream::core {
namespace {

template <class T>
using Stretch = absl::InlinedVector<const T*, codec::items_per_stretch>;

/// Prefetches where `link` leads from each of `sources`. Returns those objects, without nulls or repeats in a row.
template <class Sources, class Link>
auto follow(const Sources& sources, Link link) {
  Stretch<std::remove_pointer_t<decltype(link(sources[0]))>> targets;
  for (const auto& source : sources) {
    const auto* target = link(source);
    if (target == nullptr || (!targets.empty() && targets.back() == target)) continue;
    prefetch(target);
    targets.push_back(target);
  }
  return targets;
}

void warm_up_types(const Stretch<Queue>& queues) {
  follow(follow(queues, [](const Queue* queue) { return queue->type; }),
         [](const JobType* type) { return type->counters; });
}

}  // namespace

void warm_up(const Broker& broker, std::span<const codec::OfferedJob> offers) {
  absl::InlinedVector<QueueId, codec::items_per_stretch> ids;
  for (const codec::OfferedJob& offer : offers) {
    if (ids.empty() || ids.back() != QueueId(offer.job_type, offer.tenant))
      ids.emplace_back(offer.job_type, offer.tenant);
  }
  if (ids.size() < 2) return;
  const auto& table = broker.space->queues;
  for (const QueueId& id : ids) table.prefetch(id);
  const auto queues = follow(ids, [&](const QueueId& id) { return find_in(table, id); });
  const auto links = follow(
      queues, [](const Queue* queue) { return queue->free_workers.empty() ? nullptr : &queue->free_workers.front(); });
  warm_up_types(queues);
  const auto workers = follow(links, [](const WorkerQueueLink* link) { return link->worker; });
  const auto streams = follow(workers, [](const Worker* worker) { return worker->stream; });
  follow(streams, [](const Stream* stream) { return stream->profile.get(); });
}

void warm_up(const Gateway& gateway, std::span<const codec::Report> reports) {
  const auto leases =
      follow(reports, [&](const codec::Report& report) { return gateway.leases.first_in_bucket({report.lease}); });
  const auto jobs = follow(leases, [](const Lease* lease) { return lease->job; });
  follow(leases, [](const Lease* lease) { return lease->worker; });
  warm_up_types(follow(jobs, [](const Job* job) { return job->is_offered() ? &job->queue() : nullptr; }));
}

}  // namespace jobstream::core
