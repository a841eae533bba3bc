// A result's way from its gateway to its broker's store: told, kept, delivered again, and confirmed.
#include "codec/base/marks.hpp"
#include "codec/messages/replies.hpp"
#include "sidecar/core/jobs/lifecycle.hpp"

namespace jobstream::core {
namespace {

using codec::are_different;
using codec::EventKind;
using codec::ResultState;

codec::Event decoded(std::string_view encoded) {
  codec::Event event;
  codec::Cursor cursor(encoded, codec::max_request_depth);
  codec::read_event(cursor, event);
  return event;
}

std::string encoded(const codec::Event& event) {
  codec::Buffer buffer;
  codec::write_event(buffer, event);
  return std::string(buffer.view());
}

Reporter reporter_of(const Lease& lease) {
  const Gateway& gateway = *lease.worker->gateway;
  return gateway.features.confirmations ? Reporter{gateway.serial, lease.id} : Reporter{};
}

/// Null if the type is idle, and has no series.
TypeCounters* find_counters(const Namespace& space, std::string_view job_type) {
  if (const JobType* type = find_in(space.types, job_type)) return type->counters;
  TypeSeries* series = find_in(space.type_series, job_type);
  return series != nullptr ? &series->counters : nullptr;
}

}  // namespace

[[gnu::flatten]] Handover Lifecycle::finish(Lease& lease, codec::Event&& result) {
  Job& job = *lease.job;
  count_result(lease, result.kind);
  const codec::JobTimes times = journal_.times_of(job);
  journal_.finished(job, result, times);
  result.times = times;
  leave(job);
  job.lease_ = nullptr;
  result.key = job.key();
  Handover handover = Handover::kept;
  if (job.is_offered()) {
    handover = hand_over(*job.broker_->session, result, lease.provenance, reporter_of(lease));
    // A gateway that misses our reply reports the failure again, and that must not answer the retry.
    close(job, result.kind == EventKind::failed);
  } else {
    mark<"an unmatched lease's result is kept">();
    keep(job, {encoded(result), lease.provenance, reporter_of(lease), lease.started_at});
  }
  leases_.erase(lease);
  return handover;
}

void Lifecycle::deliver(Job& job) {
  mark<"a kept result answers an offer">();
  journal_.answered(job);
  if (!job.checkpoint().empty()) tell_progress(job);
  leave(job);
  const std::unique_ptr<KeptResult> result = std::move(job.result_);
  codec::Event event = decoded(result->event);
  if (hand_over(*job.broker_->session, event, result->provenance, result->reporter) == Handover::delivered)
    outbox_.tell(*job.broker_->space, result->reporter, ResultState::delivered);
  close(job, true);
}

Handover Lifecycle::hand_over(Broker& broker, codec::Event& result, const Provenance& provenance, Reporter reporter) {
  if (!broker.features.steering) result.times.reset();
  if (!broker.features.confirmations) {
    result.run = codec::unknown_run;
    outbox_.tell(broker, result, provenance);
    return Handover::delivered;
  }
  result.run = provenance.run;
  receipts_.add(broker, result, outbox_.tell(broker, result), provenance, reporter);
  return Handover::unconfirmed;
}

[[gnu::flatten]] void Lifecycle::confirm(Broker& broker, const codec::Confirmation& confirmation) {
  Receipt* receipt = broker.receipts.find(confirmation.key);
  if (receipt != nullptr && are_different(receipt->provenance.run, confirmation.run)) return;
  const bool is_gateway_told = receipt != nullptr && settle_receipt(broker, *receipt);
  Job* job = broker.record->jobs.find(confirmation.key);
  if (job != nullptr || !is_gateway_told) close_confirmed(*broker.record, job, confirmation);
}

bool Lifecycle::settle_receipt(Broker& broker, Receipt& receipt) {
  const Reporter reporter = receipt.reporter;
  receipts_.erase(broker, receipt);
  return reporter.lease == 0 || outbox_.tell(*broker.space, reporter, ResultState::stored);
}

/// A gateway that has not heard of the confirmation brings the result again. It may have done so already.
[[gnu::noinline]] void Lifecycle::close_confirmed(BrokerRecord& broker, Job* job,
                                                  const codec::Confirmation& confirmation) {
  if (job == nullptr) {
    job = &create(broker, confirmation.key);
    job->run_ = confirmation.run;
  } else if (job->is_offered() || job->state_ == JobState::closed || are_different(job->run_, confirmation.run)) {
    return;
  } else {
    mark<"a confirmation closes a result that came again">();
    leave(*job);
    revoke_lease(*job);
    drop_result(*job, ResultState::stored);
  }
  close(*job, true);
}

[[gnu::noinline]] void Lifecycle::reopen(Broker& broker, Receipt& receipt, const codec::OfferedJob& offer) {
  if (offer.run == receipt.provenance.run) return keep_unconfirmed(broker, receipt);
  settle_receipt(broker, receipt);
}

bool Lifecycle::reattach(const Gateway& gateway, const codec::Claim& claim) {
  const BrokerRecord* broker = find_in(gateway.space->broker_records, claim.broker);
  if (broker == nullptr) return false;
  Receipt* receipt = broker->session != nullptr ? broker->session->receipts.find(claim.key) : nullptr;
  Job* job = broker->jobs.find(claim.key);
  Reporter* reporter = receipt != nullptr               ? &receipt->reporter
                       : job != nullptr && job->result_ ? &job->result_->reporter
                                                        : nullptr;
  if (reporter == nullptr || reporter->lease != claim.reported_as) return false;
  mark<"a gateway comes back to a result that the sidecar still has">();
  reporter->gateway = gateway.serial;
  if (receipt == nullptr) outbox_.tell(*gateway.space, *reporter, ResultState::kept);
  return true;
}

void Lifecycle::keep_undelivered(Broker& broker, const std::vector<Message>& unsent) {
  for (Receipt* receipt : broker.receipts.sorted_by(&Receipt::key)) {
    mark<"an unconfirmed result is kept">();
    keep_unconfirmed(broker, *receipt);
  }
  codec::Incoming incoming;
  for (const Message& message : unsent) {
    if (message.results.empty()) continue;
    codec::read_incoming(message.body.view(), incoming);
    auto provenance = message.results.begin();
    for (const codec::Event& event : incoming.events) {
      if (event.kind != EventKind::completed && event.kind != EventKind::failed) continue;
      if (take_back(*broker.record, event.key, {encoded(event), *provenance++})) mark<"an unsent result is kept">();
    }
  }
}

void Lifecycle::keep_unconfirmed(Broker& broker, Receipt& receipt) {
  const bool is_kept =
      take_back(*broker.record, receipt.key(),
                {std::string(receipt.event()), receipt.provenance, receipt.reporter, never, true, receipt.is_failure});
  outbox_.tell(*broker.space, receipt.reporter, is_kept ? ResultState::kept : ResultState::delivered);
  receipts_.erase(broker, receipt);
}

bool Lifecycle::take_back(BrokerRecord& broker, codec::KeyView key, KeptResult result) {
  Job* job = broker.jobs.find(key);
  if (job != nullptr && (job->state_ != JobState::closed || job->run_ != result.provenance.run)) return false;
  if (job != nullptr) leave(*job);
  keep(job != nullptr ? *job : create(broker, key), std::move(result));
  return true;
}

[[gnu::noinline]] void Lifecycle::keep(Job& job, KeptResult result) {
  job.run_ = result.provenance.run;
  set_lost_leases(job, 0);
  // The checkpoint stays, for the broker to give to a retry.
  if (job.extras_) ConcurrencyKeys::set_key(*job.extras_, nullptr);
  result.expires_at = clock_.now() + limits_.result_retention + codec::spare_result_lifetime;
  job.result_ = std::make_unique<KeptResult>(std::move(result));
  enter(job, JobState::finished, clock_.now() + limits_.result_retention);
}

void Lifecycle::drop_result(Job& job, ResultState state) {
  const auto result = std::move(job.result_);
  if (!result) return;
  const bool is_unsure = state == ResultState::superseded && result->may_be_stored;
  outbox_.tell(*job.broker_->space, result->reporter, is_unsure ? ResultState::delivered : state);
}

/// A gateway brings its copy only for a roll call, and a broker may take long after that to offer all of its jobs.
void Lifecycle::expire_oldest_result() {
  Job& job = *results_.front().job;
  const Broker* broker = job.broker_->session;
  const KeptResult& result = *job.result_;
  if (broker == nullptr || !broker->features.confirmations || result.reporter.lease == 0 ||
      result.expires_at <= clock_.now()) {
    drop_oldest_result();
    return;
  }
  job.timer_->own_due_at = clock_.now() + std::max(limits_.result_retention, Millis(1000));
  results_.place(*job.timer_, job.timer_->own_due_at);
}

bool Lifecycle::drop_oldest_result() {
  if (results_.empty()) return false;
  Job& job = *results_.front().job;
  if (job.result_->reporter.lease != 0)
    job.broker_->space->attendance.dropped_results_until = clock_.now() + codec::spare_result_lifetime;
  leave(job);
  erase(job);
  return true;
}

void Lifecycle::count_result(const Lease& lease, EventKind kind) {
  const Job& job = *lease.job;
  TypeCounters* counters = job.is_offered() ? job.queue_->type->counters
                                            : find_counters(*job.broker_->space, lease.provenance.profile->job_type);
  if (counters == nullptr) return;
  ++(kind == EventKind::completed ? counters->completed : counters->failed);
  counters->run_time.observe(clock_.now() - lease.started_at);
}

}  // namespace jobstream::core
