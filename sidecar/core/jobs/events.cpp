// What a broker is told of its jobs, other than their results.
#include "sidecar/core/jobs/lifecycle.hpp"

namespace jobstream::core {

using codec::EventKind;
using codec::Returned;

void Lifecycle::tell_activated(const Lease& lease) {
  const Job& job = *lease.job;
  Broker& broker = *job.broker_->session;
  if (!broker.progress) return;
  outbox_.tell(broker, {.kind = EventKind::activated,
                        .key = job.key(),
                        .gateway = lease.worker->gateway->name,
                        .worker_id = lease.worker->id,
                        .worker_name = lease.provenance.profile->properties.worker_name,
                        .deadline_unix_ms = clock_.unix_ms_at(lease.deadline),
                        .attempt = job.attempt_});
}

[[gnu::noinline]] void Lifecycle::tell_progress(const Job& job) {
  if (Broker& broker = *job.broker_->session; broker.features.steering)
    outbox_.tell(broker, {.kind = EventKind::progress, .key = job.key(), .variables = job.checkpoint()});
}

void Lifecycle::tell_requeued(const Job& job, const Gateway& gateway, std::string_view reason) {
  journal_.requeued(job, gateway, reason);
  if (Broker& broker = *job.broker_->session; broker.progress)
    outbox_.tell(broker, {.kind = EventKind::requeued, .key = job.key(), .reason = reason});
}

[[gnu::noinline]] void Lifecycle::tell_returned(const Job& job, Returned reason, bool unstarted) {
  journal_.returned(job, reason);
  tell_returned(*job.broker_->session, job.key(), reason, unstarted, journal_.times_of(job));
}

void Lifecycle::tell_returned(Broker& broker, codec::KeyView key, Returned reason, bool unstarted,
                              codec::JobTimes times) {
  ++broker.space->counters.returned[codec::index_of(reason)];
  outbox_.tell(broker, {.kind = EventKind::returned,
                        .key = key,
                        .reason = codec::name_of(reason),
                        .unstarted = unstarted && reason == Returned::draining && broker.features.moves,
                        .times = broker.features.steering ? std::optional(times) : std::nullopt});
}

}  // namespace jobstream::core
