#include "sidecar/core/workers/leases.hpp"

namespace jobstream::core {

Lease& Leases::grant(Worker& worker, std::uint16_t tenant_index, Job& job, Millis duration) {
  auto made = pool_.make<Lease>();
  Lease& lease = *made;
  lease.id = next_id_++;
  lease.worker = &worker;
  lease.job = &job;
  lease.provenance = {worker.stream->profile, job.run(), std::max(job.attempt(), 1U), tenant_index};
  lease.started_at = clock_.now();
  lease.is_last_attempt = job.is_on_last_attempt();
  if (lease.is_last_attempt) ++worker.gateway->last_attempts_running;
  if (ConcurrencyKey* key = job.concurrency_key()) keys_.set_key(lease, key);
  extend(lease, duration);
  worker.gateway->leases.insert(std::move(made));
  registry_.take_slot(worker, tenant_index);
  return lease;
}

void Leases::rebind(Lease& lease, Job& job) {
  lease.job = &job;
  if (!job.is_offered()) return;
  keys_.set_key(lease, job.concurrency_key());
  Provenance& provenance = lease.provenance;
  provenance.run = job.run();
  provenance.attempt = job.attempt();
  provenance.tenant_index = provenance.profile->serves(job.queue().type->name, job.queue().tenant).value_or(0);
}

void Leases::extend(Lease& lease, Millis duration) {
  if (lease.deadline_group != nullptr) clear_deadline(lease);
  // The jobs of a batch get one deadline, and so need no search.
  lease.deadline = std::chrono::ceil<Millis>(clock_.now()) + duration;
  const bool joins_last = !deadlines_.empty() && deadlines_.rbegin()->first == lease.deadline;
  lease.deadline_group = joins_last ? &deadlines_.rbegin()->second : &deadlines_[lease.deadline];
  lease.deadline_group->leases.push_back(lease);
}

void Leases::clear_deadline(Lease& lease) {
  lease.in_deadline_group.unlink();
  if (std::exchange(lease.deadline_group, nullptr)->leases.empty()) deadlines_.erase(lease.deadline);
}

void Leases::part_from_job(Lease& lease) {
  lease.job = nullptr;
  clear_deadline(lease);
  Gateway& gateway = *lease.worker->gateway;
  if (std::exchange(lease.is_last_attempt, false) && --gateway.last_attempts_running == 0) {
    for (Queue& queue : gateway.space->queues_with_last_attempts) backlog_.mark_dispatchable(queue);
  }
}

void Leases::revoke(Lease& lease) {
  part_from_job(lease);
  registry_.revoke_slot(*lease.worker);
}

void Leases::erase(Lease& lease) {
  Worker& worker = *lease.worker;
  const bool was_revoked = lease.is_revoked();
  if (!was_revoked) part_from_job(lease);
  if (lease.concurrency_key != nullptr) keys_.set_key(lease, nullptr);
  pool_.recycle(worker.gateway->leases.extract(lease));
  registry_.free_slot(worker, was_revoked);
}

}  // namespace jobstream::core
