#include "sidecar/core/jobs/lifecycle.hpp"

#include "codec/base/invariant.hpp"
#include "codec/base/marks.hpp"

namespace jobstream::core {
namespace {

using codec::are_different;
using codec::Ending;
using codec::Returned;
using codec::unknown_run;

/// Whether the offer is for the run that the record knows. If either names no run, the broker's word decides.
bool is_same_run(const Job& record, const codec::OfferedJob& offer) {
  return offer.run != unknown_run && record.run() != unknown_run ? offer.run == record.run() : offer.again;
}

bool continues(const Job& record, const codec::OfferedJob& offer) {
  if (record.state() == JobState::closed || !is_same_run(record, offer)) return false;
  const Provenance* worker = record.lease() != nullptr    ? &record.lease()->provenance
                             : record.result() != nullptr ? &record.result()->provenance
                                                          : nullptr;
  return worker == nullptr || worker->profile->serves(offer.job_type, offer.tenant);
}

/// For a broker with a roll call. One that shows no sign of earlier jobs need not wait out a new sidecar's.
bool may_have_past(const Broker& broker) { return broker.roll_call->has_past() || broker.term > 1; }

/// Until an offer says which run counts, the later one is the better guess: a gateway that missed a failure's
/// confirmation brings that failure while the retry is running.
bool started_before(const Job& job, Instant when) {
  if (job.is_offered()) return false;
  return job.lease() != nullptr ? job.lease()->started_at < when
                                : job.result() != nullptr && job.result()->started_at < when;
}

}  // namespace

// Every job goes through admit(), start() and finish(). They are flattened, so that the bookkeeping and the checks
// fold down to what their one transition needs. What they call only rarely is marked noinline, to keep them small.

Lifecycle::Lifecycle(const Parts& parts, codec::RunId first_run)
    : limits_(parts.limits),
      clock_(parts.clock),
      memory_(parts.memory),
      backlog_(parts.backlog),
      keys_(parts.keys),
      leases_(parts.leases),
      outbox_(parts.outbox),
      journal_(parts.journal),
      receipts_(parts.memory),
      last_run_(first_run) {}

void Lifecycle::broker_started(Broker& broker) {
  broker.record = &broker_record(*broker.space, broker.name);
  broker.record->session = &broker;
  broker.record->term = broker.term;
}

void Lifecycle::broker_ended(Broker& broker, const std::vector<Message>& unsent) {
  BrokerRecord& record = *broker.record;
  // The next session offers all its jobs in their order again, so no place needs to be kept.
  for (Job* job : record.jobs.sorted_by(&Job::offered_at)) {
    if (!job->is_offered() && !job->keeps_place()) continue;
    if (job->is_offered()) journal_.withdrawn(*job);
    const Instant due_at = leave(*job);
    if (job->keeps_place()) ConcurrencyKeys::give_up_place(*job->extras_);
    withdraw(*job, job->state_ == JobState::held ? due_at : Instant());
  }
  keep_undelivered(broker, unsent);
  record.session = nullptr;
  erase_if_unused(record);
}

void Lifecycle::forget_idle(BrokerRecord& broker) {
  // The last erase() may take the broker's record with it.
  for (Job* job : broker.jobs.sorted_by(&Job::key)) {
    if (job->state_ == JobState::running) continue;
    leave(*job);
    erase(*job);
  }
}

void Lifecycle::match(Job& record, const codec::OfferedJob& offer) {
  if (continues(record, offer)) return;
  if (record.state_ == JobState::running) mark<"a new run revokes the last one's lease">();
  if (record.state_ == JobState::finished) mark<"a new run drops the last one's result">();
  end_run(record);
}

bool Lifecycle::is_cancelled(const Job& record, const codec::OfferedJob& offer) {
  return record.was_cancelled_ && record.state_ == JobState::closed && is_same_run(record, offer);
}

void Lifecycle::end_run(Job& record) {
  leave(record);
  if (record.extras_) set_checkpoint(record, {});
  revoke_lease(record);
  drop_result(record, codec::ResultState::superseded);
  // The lost leases stay. A key always means the same input, so a job that kills gateways is still the same job.
  record.run_ = unknown_run;
  record.lost_latest_lease_ = record.may_run_elsewhere_ = record.was_cancelled_ = false;
  record.follows_another_run_ = true;
  wait(record);
}

[[gnu::flatten]] Job* Lifecycle::admit(Broker& broker, const codec::OfferedJob& offer, Job* record) {
  Instant held_until;
  if (record != nullptr) {
    const Instant due_at = leave(*record);
    if (record->state_ == JobState::held) held_until = due_at;
    if (record->lost_leases_ > 0) mark<"lost leases outlive an offer">();
  }
  Job& job = add_offer(*broker.record, offer, record);
  if (offer.run != unknown_run) job.run_ = offer.run;
  if (offer.again) job.may_run_elsewhere_ = true;

  if (job.state_ == JobState::running) {
    mark<"an offer takes over an unmatched lease">();
    job.attempt_ = 1;
    leases_.rebind(*job.lease_, job);
    enter(job, JobState::running);
    tell_activated(*job.lease_);
    journal_.reclaimed(job);
    if (job.checkpoint() != offer.checkpoint) tell_progress(job);
    return nullptr;
  }
  // A job with a concurrency key waits for the others of its key that a gateway may yet reclaim.
  const bool has_key = job.concurrency_key() != nullptr;
  if (!job.names_stream_ && broker.roll_call && (offer.again || (has_key && may_have_past(broker)))) {
    hold_for_roll_call(job, held_until);
    return nullptr;
  }
  if (!job.names_stream_ && (held_until > clock_.now() || job.lost_leases_ >= limits_.max_attempts)) {
    wait(job, held_until);
    return nullptr;
  }
  job.state_ = JobState::waiting;
  if (has_key) ConcurrencyKeys::admit_if_next(*job.extras_);
  return &job;
}

void Lifecycle::refuse(Broker& broker, const codec::OfferedJob& offer, Returned reason, bool unstarted) {
  journal_.refused(broker, offer, reason);
  tell_returned(broker, offer.key, reason, unstarted, {});
}

void Lifecycle::cancel(BrokerRecord& broker, codec::KeyView key) {
  Job* job = broker.jobs.find(key);
  // The broker may have offered an unknown key to the sidecar before this one.
  if (job == nullptr) return close(create(broker, key), true);

  if (job->state_ == JobState::held) mark<"a held job is cancelled">();
  if (job->is_offered()) tell_returned(*job, Returned::cancelled);
  leave(*job);
  revoke_lease(*job);
  drop_result(*job, codec::ResultState::superseded);
  close(*job, true);
}

bool Lifecycle::cancel_for_operator(BrokerRecord& broker, codec::KeyView key) {
  const Job* job = broker.jobs.find(key);
  if (job == nullptr || job->is_tombstone() || job->state_ == JobState::finished) return false;
  if (!job->is_offered()) journal_.returned(*job, Returned::cancelled);
  cancel(broker, key);
  broker.jobs.find(key)->was_cancelled_ = true;
  return true;
}

[[gnu::flatten]] void Lifecycle::start(Job& job, WorkerQueueLink& link) {
  Worker& worker = *link.worker;
  invariant(
      job.state_ == JobState::waiting && (link.queue == job.queue_ || link.queue == job.queue_->type->any_tenant_queue),
      "a waiting job goes to a worker that serves it");
  invariant(worker.taken_slots < worker.capacity, "a push never takes a worker over its capacity");
  invariant(worker.gateway->takes_jobs() && !draining_,
            "nothing is pushed without a subscription, past a cordon, or in a drain");
  invariant(!job.on_last_attempt_ || worker.gateway->last_attempts_running == 0,
            "a gateway is pushed one last attempt at a time");
  const ConcurrencyKey* key = job.concurrency_key();
  invariant(key == nullptr || key->running < key->limit, "a push never takes a concurrency key over its limit");
  leave(job);
  TypeCounters& counters = *job.queue_->type->counters;
  ++counters.pushed;
  if (job.attempt_++ == 0) counters.wait_time.observe(clock_.now() - job.offered_at_);
  // A run that the broker did not name is named here, so that its result cannot answer one that the broker does name.
  while (job.run_ == unknown_run) job.run_ = ++last_run_;
  job.lost_latest_lease_ = false;

  const auto tenant_index = static_cast<std::uint16_t>(&link - worker.queues.data());
  Lease& lease = leases_.grant(worker, tenant_index, job, worker.stream->profile->properties.lease);
  job.lease_ = &lease;
  enter(job, JobState::running);
  Leases::note_push(lease, outbox_.push(lease, clock_.unix_ms_at(lease.deadline)));
  tell_activated(lease);
  journal_.pushed(job);
}

void Lifecycle::note_progress(Lease& lease, std::string_view progress) {
  Job& job = *lease.job;
  leave(job);
  set_checkpoint(job, progress);
  enter(job, JobState::running);
  if (job.is_offered()) tell_progress(job);
  journal_.progressed(job);
}

void Lifecycle::lose(Lease& lease, Ending ending) {
  Job& job = *lease.job;
  const Gateway& gateway = *lease.worker->gateway;
  const bool is_voluntary = ending == Ending::released || ending == Ending::bye;
  const bool may_come_back = !is_voluntary && ending != Ending::deadline;
  const Instant held_until = clock_.now() + (may_come_back ? leases_.hold_for(lease) : Millis(0));
  leave(job);
  if (ending == Ending::released) count_bounce(job, *lease.worker);
  if (ending == Ending::deadline) {
    revoke_lease(job);
  } else {
    leases_.erase(*std::exchange(job.lease_, nullptr));
  }

  if (job.is_offered() && (job.names_stream_ || (draining_ && held_until <= clock_.now()))) {
    tell_returned(job, job.names_stream_ ? Returned::yielded : Returned::draining,
                  is_voluntary && !job.may_run_elsewhere_);
    return withdraw(job, {});
  }
  if (!is_voluntary) {
    set_lost_leases(job, job.lost_leases_ + 1U);
    job.lost_latest_lease_ = job.may_run_elsewhere_ = true;
  }
  if (job.is_offered() && (job.lost_leases_ < limits_.max_attempts || held_until > clock_.now())) {
    ++job.broker_->space->counters.requeued[codec::index_of(ending)];
    tell_requeued(job, gateway, codec::name_of(ending));
    if (ending == Ending::released) send_to_back(job);
  }
  // A gateway that hears late of a move away and back releases the lease that it is about to reclaim.
  const Broker* broker = job.is_offered() ? job.broker_->session : nullptr;
  if (ending == Ending::released && job.may_run_elsewhere_ && broker != nullptr && broker->term != codec::no_term &&
      broker->roll_call) {
    return hold_for_roll_call(job, held_until);
  }
  ending == Ending::released ? pause(job) : wait(job, held_until);
}

void Lifecycle::decline(Lease& lease) {
  Job& job = *lease.job;
  if (job.names_stream_ || !job.is_offered()) return lose(lease, Ending::released);
  mark<"a job is declined">();
  leave(job);
  // A worker that has paused is only passing the job on, which may happen often in a busy cluster.
  Worker& worker = *lease.worker;
  const bool would_return = worker.stream != nullptr && worker.taken_slots <= worker.capacity;
  const bool bounces = would_return && job.declines_ == back_off::free_declines;
  if (bounces) {
    count_bounce(job, worker);
  } else if (would_return) {
    ++job.declines_;
  }
  if (!draining_) tell_requeued(job, *worker.gateway, "declined");
  leases_.erase(*std::exchange(job.lease_, nullptr));
  --job.attempt_;
  ++job.queue_->type->counters->declined;
  bounces ? pause(job) : wait(job);
}

void Lifecycle::count_bounce(Job& job, Worker& worker) {
  if (job.bounces_ < UINT8_MAX) ++job.bounces_;
  if (job.is_bouncing() && worker.stream != nullptr) leases_.rest(*worker.stream, job.bounces_);
}

Lease* Lifecycle::reclaim(Worker& worker, const codec::Claim& claim) {
  const Profile& profile = *worker.stream->profile;
  BrokerRecord& broker = broker_record(*worker.gateway->space, claim.broker);
  Job* job = broker.jobs.find(claim.key);
  std::optional<std::uint16_t> tenant_index = 0;
  if (job == nullptr) {
    mark<"an unknown job is reclaimed">();
    job = &create(broker, claim.key);
  } else if (job->state_ == JobState::closed) {
    mark<"a closed job is not reclaimed">();
    return nullptr;
  } else if (are_different(job->run_, claim.run)) {
    if (!worker.gateway->features.moves || !started_before(*job, clock_.now() - claim.ran)) {
      mark<"another run is not reclaimed">();
      return nullptr;
    }
    mark<"a retry is reclaimed over the run before it">();
    end_run(*job);
    leave(*job);
  } else if (job->state_ == JobState::running || job->state_ == JobState::finished) {
    mark<"a job that has moved is not reclaimed">();
    return nullptr;
  } else {
    if (job->is_offered()) tenant_index = profile.serves(job->queue_->type->name, job->queue_->tenant);
    if (!tenant_index || !job->may_run_elsewhere_) return nullptr;
    job->state_ == JobState::held ? mark<"a held job is reclaimed">() : mark<"a job is reclaimed after its hold">();
    leave(*job);
  }

  if (job->lost_latest_lease_) set_lost_leases(*job, job->lost_leases_ - 1U);
  job->lost_latest_lease_ = false;
  if (claim.run != unknown_run) job->run_ = claim.run;
  job->attempt_ = std::max(job->attempt_, 1U);
  if (!job->is_offered() && !claim.concurrency_key.empty()) {
    mark<"a reclaimed job counts towards its concurrency key without an offer">();
    ConcurrencyKeys::set_key(extras_of(*job),
                             &keys_.find_or_make(*broker.space, profile.job_type, claim.concurrency_key));
  }
  if (job->keeps_place()) ConcurrencyKeys::give_up_place(*job->extras_);
  job->lease_ = &leases_.grant(worker, *tenant_index, *job, claim.lease.value_or(profile.properties.lease));
  Leases::backdate(*job->lease_, claim.ran);
  enter(*job, JobState::running);
  if (job->is_offered()) tell_activated(*job->lease_);
  journal_.reclaimed(*job);
  return job->lease_;
}

void Lifecycle::give_back(Job& job, Returned reason) {
  tell_returned(job, reason, job.lease_ == nullptr && !job.may_run_elsewhere_);
  const Instant held_until = leave(job);
  // Half of the tombstones' room stays for those that refuse late reclaims.
  if (reason == Returned::full && job.concurrency_key() != nullptr && !job.names_stream_)
    ConcurrencyKeys::keep_place(*job.extras_, memory_.tombstones_bytes < max_tombstones_bytes() / 2);
  withdraw(job, held_until);
}

void Lifecycle::roll_call_ended(const Broker& broker) {
  for (Job* job : offered_jobs(broker)) {
    if (job->state_ == JobState::held && !job->is_backing_off_) wait(*job, leave(*job));
  }
}

bool Lifecycle::may_still_run(const Job& job) const {
  return job.state_ == JobState::running || (job.state_ == JobState::held && job.timer_->own_due_at > clock_.now());
}

void Lifecycle::trim_tombstones() {
  while (memory_.tombstones_bytes > max_tombstones_bytes()) {
    Job& job = *tombstones_.front().job;
    leave(job);
    erase(job);
  }
}

void Lifecycle::forget_all(Namespace& space) {
  // A broker's record goes with its last job.
  while (!space.broker_records.empty()) {
    for (Job* job : space.broker_records.begin()->second->jobs.sorted_by(&Job::key)) {
      leave(*job);
      erase(*job);
    }
  }
}

void Lifecycle::on_timer() {
  const Instant now = clock_.now();
  while (!results_.empty() && results_.front().due_at <= now) expire_oldest_result();
  for (Timers* timers : {&holds_, &tombstones_}) {
    while (!timers->empty() && timers->front().due_at <= now) {
      Job& job = *timers->front().job;
      leave(job);
      timers == &holds_ ? wait(job) : erase(job);
    }
  }
}

Instant Lifecycle::next_due() const {
  Instant due_at = never;
  for (const Timers* timers : {&holds_, &results_, &tombstones_}) {
    if (!timers->empty()) due_at = std::min(due_at, timers->front().due_at);
  }
  return due_at;
}

[[gnu::noinline]] void Lifecycle::wait(Job& job, Instant held_until) {
  // A held job may yet be reclaimed, so its attempts are judged only afterwards.
  if (held_until > clock_.now()) return enter(job, JobState::held, held_until);
  if (!job.is_offered()) {
    if (!job.has_past()) return erase(job);
    return enter(job, JobState::waiting, clock_.now() + limits_.tombstone_lifetime);
  }
  if (draining_) {
    tell_returned(job, Returned::draining, !job.may_run_elsewhere_);
    if (!job.has_past()) return erase(job);
    return enter(remove_offer(job), JobState::waiting, clock_.now() + limits_.tombstone_lifetime);
  }
  if (job.lost_leases_ < limits_.max_attempts) return enter(job, JobState::waiting);
  mark<"a job's attempts are exhausted">();
  tell_returned(job, Returned::attempts_exhausted);
  close(job, true);
}

void Lifecycle::pause(Job& job) {
  if (!job.is_bouncing() || !job.is_offered() || draining_) return wait(job);
  mark<"a job backs off">();
  enter(job, JobState::held, clock_.now() + back_off::pause(job.bounces_));
  job.is_backing_off_ = true;
  // No gateway is waited for, so neither a drain nor a later offer is bound by it.
  job.timer_->own_due_at = {};
}

void Lifecycle::hold_for_roll_call(Job& job, Instant held_until) {
  enter(job, JobState::held, std::max(held_until, job.broker_->session->roll_call->ends_at));
  job.timer_->own_due_at = held_until;
}

void Lifecycle::withdraw(Job& job, Instant held_until) {
  if (job.lease_ != nullptr) return enter(remove_offer(job), JobState::running);
  if (!job.has_past()) return erase(job);
  wait(remove_offer(job), held_until);
}

void Lifecycle::close(Job& job, bool needs_tombstone) {
  if (!needs_tombstone && !job.may_run_elsewhere_ && !job.has_past()) return erase(job);
  Job& tombstone = remove_offer(job);
  set_lost_leases(tombstone, 0);
  drop_extras(tombstone);
  enter(tombstone, JobState::closed, clock_.now() + limits_.tombstone_lifetime);
}

void Lifecycle::revoke_lease(Job& job) {
  Lease* lease = std::exchange(job.lease_, nullptr);
  if (lease == nullptr) return;
  leases_.revoke(*lease);
  outbox_.revoke(*lease);
}

}  // namespace jobstream::core
