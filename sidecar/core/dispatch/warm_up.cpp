#include "sidecar/core/dispatch/warm_up.hpp"

#include <absl/container/inlined_vector.h>

#include "codec/base/prefetch.hpp"
#include "sidecar/core/queues/concurrency_keys.hpp"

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

/// Up to this many queues or workers stay in the cache anyway, and looking for them would only slow each job.
constexpr std::size_t cached_records = 16;

void warm_up_types(const Stretch<Queue>& queues) {
  follow(follow(queues, [](const Queue* queue) { return queue->type; }),
         [](const JobType* type) { return type->counters; });
}

/// A job's size is not known before it is loaded.
void prefetch_with_payload(const Job* job) { prefetch(job, sizeof(Job) + 256); }

void warm_up_keys(const Namespace& space, std::span<const codec::OfferedJob> offers) {
  absl::InlinedVector<std::size_t, codec::items_per_stretch> buckets;
  std::string name;
  for (const codec::OfferedJob& offer : offers) {
    if (offer.concurrency_key.empty()) continue;
    ConcurrencyKeys::set_name(name, offer.job_type, offer.concurrency_key);
    buckets.push_back(space.concurrency_keys.prefetch_bucket({0, name}));
  }
  const auto keys = follow(buckets, [&](std::size_t bucket) { return space.concurrency_keys.first_at(bucket); });
  for (const ConcurrencyKey* key : keys) prefetch(key + 1, 1);
  follow(keys, [](const ConcurrencyKey* key) { return key->blocked.tail(); });
}

}  // namespace

void warm_up(const Broker& broker, std::span<const codec::OfferedJob> offers) {
  if (!broker.space->concurrency_keys.empty()) warm_up_keys(*broker.space, offers);
  if (broker.space->queues.size() <= cached_records) return;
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
  if (gateway.space->worker_count > cached_records) follow(leases, [](const Lease* lease) { return lease->worker; });
  if (gateway.space->queues.size() > cached_records)
    warm_up_types(follow(jobs, [](const Job* job) { return job->is_offered() ? &job->queue() : nullptr; }));
  if (gateway.space->concurrency_keys.empty()) return;
  follow(jobs, [](const Job* job) { return job->extras(); });
  const auto keys = follow(leases, [](const Lease* lease) { return lease->concurrency_key; });
  follow(keys, [](const ConcurrencyKey* key) { return key->blocked.ahead(0); });
  follow(keys, [](const ConcurrencyKey* key) { return key->blocked.ahead(1); });
}

void warm_up(const Queue& queue) {
  const auto& queues = queue.type->ready_queues;
  if (const Queue* next = queues.ahead(1)) {
    prefetch_with_payload(next->waiting.ahead(0));
    return prefetch(queues.ahead(2));
  }
  if (queue.type->space->concurrency_keys.empty()) return prefetch_with_payload(queue.waiting.ahead(1));
  prefetch_with_payload(queue.waiting.ahead(6));
  if (const Job* job = queue.waiting.ahead(4)) prefetch(job->extras());
  if (const Job* job = queue.waiting.ahead(2)) prefetch(job->concurrency_key(), sizeof(ConcurrencyKey) + 32);
}

}  // namespace jobstream::core
