#include "sidecar/core/leases.hpp"

#include <cassert>

namespace jobstream::core {

Lease& Leases::grant(Worker& worker, std::uint16_t tenant_index, Millis duration) {
  std::unique_ptr<Lease> made = spare_.take();
  if (!made) made = std::make_unique<Lease>();
  Lease& lease = *made;
  lease.id = next_id_++;
  lease.worker = &worker;
  lease.provenance = {worker.stream->profile, 1, tenant_index};
  lease.started_at = clock_.now();
  lease.push_seq = 0;
  extend(lease, duration);
  worker.gateway->leases.insert(std::move(made));
  registry_.take_slot(worker, tenant_index);
  return lease;
}

void Leases::extend(Lease& lease, Millis duration) {
  if (lease.expiring != nullptr) stop_clock(lease);
  lease.deadline = std::chrono::ceil<Millis>(clock_.now()) + duration;
  const bool joins_last = !deadlines_.empty() && deadlines_.rbegin()->first == lease.deadline;
  lease.expiring = joins_last ? &deadlines_.rbegin()->second : &deadlines_[lease.deadline];
  lease.expiring->leases.push_back(lease);
}

void Leases::stop_clock(Lease& lease) {
  lease.in_expiring.unlink();
  if (std::exchange(lease.expiring, nullptr)->leases.empty()) deadlines_.erase(lease.deadline);
}

void Leases::attach(Lease& lease, Job& job, bool last_attempt) {
  lease.job = &job;
  lease.last_attempt = last_attempt;
  job.lease = &lease;
  job.just_lost = false;
  job.attempt = std::max(job.attempt, 1U);
  lease.provenance.attempt = job.attempt;
  ++job.queue->type->active;
  ++running_jobs_;
  if (last_attempt) ++lease.worker->gateway->last_attempts_running;
  if (job.broker->progress) {
    outbox_.tell(*job.broker, {.kind = codec::EventKind::activated,
                               .key = job.key(),
                               .gateway = lease.worker->gateway->name,
                               .worker_id = lease.worker->id,
                               .worker_name = lease.provenance.profile->properties.worker_name,
                               .deadline_unix_ms = clock_.unix_ms_at(lease.deadline),
                               .attempt = job.attempt});
  }
}

Job& Leases::detach(Lease& lease) {
  Job& job = *std::exchange(lease.job, nullptr);
  job.lease = nullptr;
  --job.queue->type->active;
  --running_jobs_;
  Gateway& gateway = *lease.worker->gateway;
  if (std::exchange(lease.last_attempt, false) && --gateway.last_attempts_running == 0) {
    for (Queue& queue : gateway.space->isolating) backlog_.stir(queue);
  }
  return job;
}

void Leases::revoke(Lease& lease) {
  assert(lease.revoked());
  stop_clock(lease);
  registry_.revoke_slot(*lease.worker);
  outbox_.revoke(lease);
}

void Leases::erase(Lease& lease) {
  assert(lease.revoked());
  Worker& worker = *lease.worker;
  if (lease.expiring != nullptr) {
    stop_clock(lease);
  } else {
    --worker.revoked;
  }
  lease.provenance = {};
  spare_.give(worker.gateway->leases.extract(lease));
  registry_.free_slot(worker);
}

}  // namespace jobstream::core
