#include "sidecar/core/scheduler.hpp"

#include "sidecar/core/warm_up.hpp"

namespace jobstream::core {
namespace {

using codec::EventKind;
using codec::Op;
using codec::Returned;

/// A free worker on a gateway that runs no other job's last attempt.
Seat* seat_for_last_attempt(Queue& queue) {
  for (Stream& stream : queue.type->streams) {
    if (stream.ready.empty() || stream.gateway->last_attempts_running > 0) continue;
    if (const auto tenant = stream.profile->serves(queue.type->name, queue.tenant))
      return &stream.ready.front().seats[*tenant];
  }
  return nullptr;
}

}  // namespace

Scheduler::Scheduler(const Parts& parts)
    : limits_(parts.limits),
      clock_(parts.clock),
      memory_(parts.memory),
      backlog_(parts.backlog),
      leases_(parts.leases),
      remnants_(parts.remnants),
      outbox_(parts.outbox),
      reclaim_window_end_(clock_.now() + limits_.reclaim_window) {}

void Scheduler::offer(Broker& broker, const codec::List<codec::OfferedJob>& offers) {
  offers.for_each([&](const codec::OfferedJob& item) { offer(broker, item); },
                  [&](auto stretch) { warm_up(broker, stretch); });
}

void Scheduler::offer(Broker& broker, const codec::OfferedJob& offer) {
  if (broker.jobs.find(offer.key) != nullptr) return;
  Remnant* remnant = Remnants::find(*broker.space, broker.name, offer.key);
  if (remnant != nullptr && settle_remnant(broker, offer, remnant)) return;
  if (offer.encoded_bytes > limits_.max_job_bytes) return tell_returned(broker, offer.key, Returned::too_large);
  if (draining_) return tell_returned(broker, offer.key, Returned::draining);

  Job& job = backlog_.admit(broker, offer, clock_.now());
  if (remnant != nullptr && remnant->kind == Remnant::Kind::unmatched) return take_over(job, *remnant);
  if (offer.stream) return offer_to_stream(job, *offer.stream);

  Queue& queue = *job.queue;
  const bool first_in_line = !job.again && queue.waiting_bytes == 0 && !backlog_.any_stirred();
  if (first_in_line && !queue.ready.empty() && outbox_.has_push_room() &&
      memory_.total_bytes() <= limits_.job_memory_bytes) {
    return activate(job, queue.ready.front());
  }
  wait(job, remnant != nullptr ? remnant->until : Instant());
  settle();
}

void Scheduler::offer_to_stream(Job& job, std::uint64_t stream_number) {
  drop_hold(job);
  Stream* stream = find_in(job.broker->space->streams, stream_number);
  const auto tenant =
      stream != nullptr ? stream->profile->serves(job.queue->type->name, job.queue->tenant) : std::nullopt;
  if (!tenant || stream->ready.empty() || !outbox_.has_push_room()) return give_back(job, Returned::yielded);
  if (!make_room()) return give_back(job, Returned::full);
  activate(job, stream->ready.front().seats[*tenant]);
}

void Scheduler::cancel(Broker& broker, const codec::List<codec::KeyView>& keys) {
  keys.for_each([&](codec::KeyView key) {
    if (Remnant* remnant = Remnants::find(*broker.space, broker.name, key)) forget(*remnant);
    if (Job* job = broker.jobs.find(key)) give_back(*job, Returned::cancelled);
  });
}

codec::Stale Scheduler::report(Gateway& gateway, Op op, const codec::List<codec::Report>& reports) {
  reports.for_each([&](const codec::Report& report) {
    if (report.encoded_bytes <= limits_.max_job_bytes) return;
    throw codec::Refusal(codec::Code::limit_exceeded, "the item for lease " + std::to_string(report.lease) +
                                                          " is over " + std::to_string(limits_.max_job_bytes) +
                                                          " bytes (max_job_bytes); raise --max-job-bytes");
  });

  codec::Stale stale;
  const auto apply = [&](const codec::Report& report) {
    Lease* lease = gateway.leases.find({report.lease});
    if (lease == nullptr || lease->revoked()) {
      stale.leases.push_back(report.lease);
    } else if (op == Op::extend) {
      leases_.extend(*lease, report.extension);
    } else if (op == Op::release) {
      lose(*lease, codec::Ending::released);
    } else {
      finish(*lease, op, report);
    }
    if (lease == nullptr) return;
    gateway.pushes.read_seq = std::clamp(lease->push_seq, gateway.pushes.read_seq, gateway.pushes.sent_seq);
    if (op != Op::extend) leases_.erase(*lease);
  };
  reports.for_each(apply, [&](auto stretch) { warm_up(gateway, stretch); });
  gateway.space->counters.stale_reports += stale.leases.size();
  return stale;
}

void Scheduler::finish(Lease& lease, Op op, const codec::Report& report) {
  codec::Event event{.kind = op == Op::complete ? EventKind::completed : EventKind::failed,
                     .variables = report.variables,
                     .error = report.error,
                     .code = report.code,
                     .retry_after_ms = report.retry_after_ms};
  if (lease.remnant != nullptr) {
    const auto [broker, key] = RemnantOrder::view(*lease.remnant->id);
    event.key = key;
    remnants_.add_kept(*lease.remnant->space, broker, event, lease.provenance, clock_.now() + limits_.result_retention);
    return;
  }
  Job& job = leases_.detach(lease);
  TypeCounters& counters = *job.queue->type->counters;
  ++(op == Op::complete ? counters.completed : counters.failed);
  counters.run_time.observe(clock_.now() - lease.started_at);
  event.key = job.key();
  outbox_.tell(*job.broker, event, std::move(lease.provenance));
  backlog_.erase(job);
}

void Scheduler::wait(Job& job, Instant held_until) {
  if (job.again) held_until = std::max(held_until, reclaim_window_end_);
  if (held_until > clock_.now()) {
    remnants_.add_hold(*job.broker->space, job.broker->name, job.key(), held_until);
    backlog_.enqueue(job, Lane::held);
  } else {
    backlog_.enqueue(job, on_last_attempt(job) ? Lane::last_attempt : Lane::runnable);
  }
}

bool Scheduler::on_last_attempt(const Job& job) const {
  return job.lost_leases > 0 && job.lost_leases + 1U >= limits_.max_attempts;
}

void Scheduler::give_back(Job& job, Returned reason) {
  if (Lease* lease = job.lease) {
    leases_.detach(*lease);
    leases_.revoke(*lease);
  }
  tell_returned(*job.broker, job.key(), reason);
  // The reclaim window would hold a new offer anyway, and its holds must not outweigh the jobs that were shed.
  if (job.lane == Lane::held) {
    Remnant* hold = Remnants::find(*job.broker->space, job.broker->name, job.key());
    if (hold != nullptr && hold->until <= reclaim_window_end_) remnants_.erase(*hold);
  }
  backlog_.erase(job);
}

void Scheduler::tell_returned(Broker& broker, codec::KeyView key, Returned reason) {
  ++broker.space->counters.returned[codec::index_of(reason)];
  outbox_.tell(broker, {.kind = EventKind::returned, .key = key, .reason = codec::name_of(reason)});
}

void Scheduler::settle() {
  make_room();
  dispatch();
}

bool Scheduler::make_room(std::size_t more_bytes) {
  while (memory_.total_bytes() + more_bytes > limits_.job_memory_bytes) {
    if (Remnant* kept = remnants_.oldest_kept()) {
      remnants_.erase(*kept);
    } else if (Job* job = backlog_.most_expendable()) {
      give_back(*job, Returned::full);
    } else {
      return false;
    }
  }
  return true;
}

void Scheduler::dispatch() {
  // One job for each queue in turn, so that tenants share the workers that they have in common.
  while (outbox_.has_push_room()) {
    Queue* queue = backlog_.take_stirred();
    if (queue == nullptr) return;
    if (dispatch_one(*queue)) backlog_.stir(*queue);
  }
}

bool Scheduler::dispatch_one(Queue& queue) {
  if (queue.ready.empty()) return false;
  Job* job = queue.runnable.empty() ? nullptr : &queue.runnable.front();
  Seat* seat = &queue.ready.front();
  if (!queue.last_attempts.empty() && (job == nullptr || queue.last_attempts.front().offered_at < job->offered_at)) {
    if (Seat* isolated = seat_for_last_attempt(queue)) {
      job = &queue.last_attempts.front();
      seat = isolated;
    }
  }
  if (job == nullptr) return false;
  backlog_.dequeue(*job);
  // The next job is probably of the same size.
  if (!queue.runnable.empty()) prefetch(&queue.runnable.front(), std::min(job->cost_bytes(), kibibyte));
  activate(*job, *seat);
  return true;
}

void Scheduler::activate(Job& job, Seat& seat) {
  Worker& worker = *seat.worker;
  TypeCounters& counters = *job.queue->type->counters;
  ++counters.pushed;
  if (job.attempt++ == 0) counters.wait_time.observe(clock_.now() - job.offered_at);

  const auto tenant_index = static_cast<std::uint16_t>(&seat - worker.seats.data());
  Lease& lease = leases_.grant(worker, tenant_index, worker.stream->profile->properties.lease);
  leases_.attach(lease, job, on_last_attempt(job));
  lease.push_seq = outbox_.push(lease, clock_.unix_ms_at(lease.deadline));
  if (on_push) on_push(lease);
}

}  // namespace jobstream::core
