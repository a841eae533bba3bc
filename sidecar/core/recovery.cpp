// The scheduler's part in the protocol's "Restarts".

#include "sidecar/core/scheduler.hpp"

namespace jobstream::core {

using codec::Ending;
using codec::Returned;

bool Scheduler::settle_remnant(Broker& broker, const codec::OfferedJob& offer, Remnant*& remnant) {
  const bool same_job = offer.again && (remnant->kind == Remnant::Kind::hold ||
                                        remnant->provenance.profile->serves(offer.job_type, offer.tenant));
  if (!same_job) {
    forget(*std::exchange(remnant, nullptr));
    return false;
  }
  if (remnant->kind != Remnant::Kind::kept) return false;

  codec::Event event;
  codec::Cursor cursor(remnant->event, codec::max_request_depth);
  codec::read_event(cursor, event);
  outbox_.tell(broker, event, remnant->provenance);
  remnants_.erase(*remnant);
  return true;
}

void Scheduler::take_over(Job& job, Remnant& unmatched) {
  Lease& lease = *unmatched.lease;
  remnants_.erase(unmatched);
  if (!make_room()) {
    remnants_.add_unmatched(*job.broker->space, job.broker->name, job.key(), lease);
    return give_back(job, Returned::full);
  }
  lease.provenance.tenant_index =
      lease.provenance.profile->serves(job.queue->type->name, job.queue->tenant).value_or(0);
  leases_.attach(lease, job, false);
}

codec::Reclaimed Scheduler::reclaim(Gateway& gateway, std::string_view worker_id,
                                    const codec::List<codec::Claim>& claims) {
  Worker* worker = find_in(gateway.workers, worker_id);
  if (worker == nullptr || worker->stream == nullptr) {
    throw codec::Refusal(codec::Code::unknown_worker,
                         "worker " + codec::quote(worker_id) + " is not registered; send add_worker first");
  }
  codec::Reclaimed reclaimed;
  claims.for_each([&](const codec::Claim& claim) { reclaimed.leases.push_back(reclaim(*worker, claim)); });
  return reclaimed;
}

std::optional<std::uint64_t> Scheduler::reclaim(Worker& worker, const codec::Claim& claim) {
  if (draining_ || worker.taken >= codec::max_slots) return std::nullopt;
  Namespace& space = *worker.gateway->space;
  const Profile& profile = *worker.stream->profile;
  const Millis duration = claim.lease.value_or(profile.properties.lease);

  const Broker* broker = find_in(space.brokers, claim.broker);
  if (Job* job = broker != nullptr ? broker->jobs.find(claim.key) : nullptr) {
    const auto tenant = profile.serves(job->queue->type->name, job->queue->tenant);
    if (job->lease != nullptr || !tenant || !(job->again || job->lost_leases > 0)) return std::nullopt;
    drop_hold(*job);
    backlog_.dequeue(*job);
    if (job->just_lost) --job->lost_leases;
    Lease& lease = leases_.grant(worker, *tenant, duration);
    leases_.attach(lease, *job, on_last_attempt(*job));
    return lease.id;
  }

  const Remnant* remnant = Remnants::find(space, claim.broker, claim.key);
  if (remnant != nullptr && remnant->kind != Remnant::Kind::hold) return std::nullopt;
  if (remnant == nullptr && !make_room(Remnants::cost_bytes(claim.broker, claim.key))) return std::nullopt;
  Lease& lease = leases_.grant(worker, 0, duration);
  remnants_.add_unmatched(space, claim.broker, claim.key, lease);
  return lease.id;
}

void Scheduler::lose(Lease& lease, Ending ending) {
  const bool voluntary = ending == Ending::released || ending == Ending::bye;
  const Millis hold =
      voluntary || ending == Ending::deadline ? Millis(0) : lease.provenance.profile->properties.reclaim;
  if (lease.remnant != nullptr) {
    if (hold == Millis(0)) return remnants_.erase(*lease.remnant);
    const auto [broker, key] = RemnantOrder::view(*lease.remnant->id);
    return remnants_.add_hold(*lease.remnant->space, broker, key, clock_.now() + hold);
  }

  Job& job = leases_.detach(lease);
  if (job.targeted) return give_back(job, Returned::yielded);
  if (draining_) return give_back(job, Returned::draining);
  if (!voluntary) {
    ++job.lost_leases;
    job.just_lost = true;
  }
  // A held job may yet be reclaimed, so its verdict waits for the end of the hold.
  if (job.lost_leases >= limits_.max_attempts && hold == Millis(0)) return give_back(job, Returned::attempts_exhausted);

  ++job.broker->space->counters.requeued[codec::index_of(ending)];
  if (job.broker->progress) {
    outbox_.tell(*job.broker, {.kind = codec::EventKind::requeued, .key = job.key(), .reason = codec::name_of(ending)});
  }
  if (ending == Ending::released) backlog_.move_to_back(job, clock_.now());
  wait(job, clock_.now() + hold);
}

void Scheduler::gateway_ended(Gateway& gateway, Ending ending) {
  for (Lease* lease : gateway.leases.sorted_by(&Lease::id)) {
    if (!lease->revoked()) lose(*lease, ending);
    leases_.erase(*lease);
  }
}

void Scheduler::broker_ended(Broker& broker, Ending ending) {
  Namespace& space = *broker.space;
  for (Job* job : broker.jobs.sorted_by(&Job::offered_at)) {
    if (Lease* lease = job->lease) {
      leases_.detach(*lease);
      remnants_.add_unmatched(space, broker.name, job->key(), *lease);
    }
    backlog_.erase(*job);
  }
  if (ending == Ending::shutdown) return;
  outbox_.take_unsent_results(broker, [&](const codec::Event& event, Provenance provenance) {
    if (Remnants::find(space, broker.name, event.key) != nullptr) return;
    remnants_.add_kept(space, broker.name, event, std::move(provenance), clock_.now() + limits_.result_retention);
  });
}

void Scheduler::return_for_drain(Broker& broker, bool running_too) {
  for (Job* job : broker.jobs.sorted_by(&Job::offered_at)) {
    if (running_too || job->lease == nullptr) give_back(*job, Returned::draining);
  }
}

void Scheduler::forget(Remnant& remnant) {
  Lease* lease = remnant.lease;
  remnants_.erase(remnant);
  if (lease != nullptr) leases_.revoke(*lease);
}

void Scheduler::drop_hold(const Job& job) {
  if (Remnant* hold = Remnants::find(*job.broker->space, job.broker->name, job.key())) remnants_.erase(*hold);
}

void Scheduler::end_hold(Remnant& hold) {
  const auto [broker_name, key] = RemnantOrder::view(*hold.id);
  const Broker* broker = find_in(hold.space->brokers, broker_name);
  Job* job = broker != nullptr ? broker->jobs.find(key) : nullptr;
  remnants_.erase(hold);
  if (job == nullptr) return;
  backlog_.dequeue(*job);
  if (job->lost_leases >= limits_.max_attempts) return give_back(*job, Returned::attempts_exhausted);
  wait(*job);
}

void Scheduler::expire() {
  for (Lease* lease = nullptr; (lease = leases_.next_to_expire()) != nullptr && lease->deadline <= clock_.now();) {
    lose(*lease, Ending::deadline);
    leases_.revoke(*lease);
  }
  for (Remnant* remnant = nullptr;
       (remnant = remnants_.next_to_expire()) != nullptr && remnant->until <= clock_.now();) {
    if (remnant->kind == Remnant::Kind::hold) {
      end_hold(*remnant);
    } else {
      remnants_.erase(*remnant);
    }
  }
}

Instant Scheduler::next_expiry() const {
  const Lease* lease = leases_.next_to_expire();
  const Remnant* remnant = remnants_.next_to_expire();
  return std::min(lease != nullptr ? lease->deadline : never, remnant != nullptr ? remnant->until : never);
}

}  // namespace jobstream::core
