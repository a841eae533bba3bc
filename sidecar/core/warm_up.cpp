#include "sidecar/core/warm_up.hpp"

#include <absl/container/inlined_vector.h>

#include "codec/base/prefetch.hpp"

namespace jobstream::core {
namespace {

template <class T>
using Batch = absl::InlinedVector<const T*, codec::items_per_stretch>;

template <class T>
void prefetch_hot_part(const T* object) {
  if constexpr (requires { T::hot_bytes; }) {
    prefetch(object, T::hot_bytes);
  } else {
    prefetch(object);
  }
}

/// Prefetches where `link` leads from each of `sources`, and returns those objects without nulls or runs of one.
template <class Sources, class Link>
auto follow(const Sources& sources, Link link) {
  Batch<std::remove_pointer_t<decltype(link(sources[0]))>> targets;
  for (const auto& source : sources) {
    const auto* target = link(source);
    if (target == nullptr || (!targets.empty() && targets.back() == target)) continue;
    prefetch_hot_part(target);
    targets.push_back(target);
  }
  return targets;
}

void warm_up_types(const Batch<Queue>& queues) {
  follow(follow(queues, [](const Queue* queue) { return queue->type; }),
         [](const JobType* type) { return type->counters; });
}

}  // namespace

void warm_up(const Broker& broker, std::span<const codec::OfferedJob> offers) {
  absl::InlinedVector<QueueId, codec::items_per_stretch> ids;
  for (const codec::OfferedJob& offer : offers) {
    prefetch(broker.jobs.guess(offer.key));
    if (ids.empty() || ids.back() != QueueId(offer.job_type, offer.tenant))
      ids.emplace_back(offer.job_type, offer.tenant);
  }
  if (ids.size() < 2) return;
  const auto& table = broker.space->queues;
  for (const QueueId& id : ids) table.prefetch(id);
  const auto queues = follow(ids, [&](const QueueId& id) {
    const auto found = table.find(Likely{id});
    return found == table.end() ? nullptr : found->second.get();
  });
  const auto seats =
      follow(queues, [](const Queue* queue) { return queue->ready.empty() ? nullptr : &queue->ready.front(); });
  follow(queues, [](const Queue* queue) { return queue->ready.empty() ? nullptr : &queue->ready.back(); });
  warm_up_types(queues);
  const auto workers = follow(seats, [](const Seat* seat) { return seat->worker; });
  follow(seats,
         [](const Seat* seat) { return std::next(decltype(Queue::ready)::s_iterator_to(*seat)).pointed_node(); });
  const auto streams = follow(workers, [](const Worker* worker) { return worker->stream; });
  follow(streams, [](const Stream* stream) { return stream->profile.get(); });
}

void warm_up(const Gateway& gateway, std::span<const codec::Report> reports) {
  const auto leases =
      follow(reports, [&](const codec::Report& report) { return gateway.leases.guess({report.lease}); });
  const auto jobs = follow(leases, [](const Lease* lease) { return lease->job; });
  follow(leases, [](const Lease* lease) { return lease->worker; });
  warm_up_types(follow(jobs, [](const Job* job) { return job->queue; }));
}

}  // namespace jobstream::core
