#include "sidecar/core/jobs/journal.hpp"

namespace jobstream::core {
namespace {

codec::JobSubject subject_of(const Job& job) {
  if (job.is_offered()) return {job.broker().name, job.key(), job.queue().type->name, job.queue().tenant};
  if (job.result() != nullptr) return {job.broker().name, job.key(), job.result()->provenance.profile->job_type};
  if (job.lease() == nullptr) return {job.broker().name, job.key()};
  return {job.broker().name, job.key(), job.lease()->provenance.profile->job_type};
}

codec::JobSubject subject_of(const Broker& broker, const codec::OfferedJob& offer) {
  return {broker.name, offer.key, offer.job_type, offer.tenant};
}

}  // namespace

codec::JobTimes Journal::times_of(const Job& job) const {
  const Instant started_at = job.lease() != nullptr ? job.lease()->started_at : clock_.now();
  // A reclaimed job may have started before this sidecar had its offer.
  const Instant offered_at = job.is_offered() ? std::min(job.first_offered_at(), started_at) : started_at;
  return {std::chrono::duration_cast<Millis>(started_at - offered_at), clock_.since(started_at)};
}

[[gnu::noinline]] void Journal::publish_offer(const Broker& broker, const codec::OfferedJob& offer) {
  topics_.publish(broker.space->name,
                  {"offered", subject_of(broker, offer), offer.priority, offer.concurrency_key, offer.again});
}

[[gnu::noinline]] void Journal::publish_lease(const Job& job, codec::DebugEvent event) {
  const Lease& lease = *job.lease();
  event.job = subject_of(job);
  event.gateway = lease.worker->gateway->name;
  event.worker_id = lease.worker->id;
  event.attempt = lease.provenance.attempt;
  topics_.publish(job.broker().space->name, event);
}

void Journal::reclaimed(const Job& job) {
  if (topics_.is_watched()) publish_lease(job, {"reclaimed"});
}

void Journal::progressed(const Job& job) {
  if (topics_.is_watched())
    publish_lease(job, {.name = "progress", .ran = times_of(job).ran, .variables = job.checkpoint()});
}

void Journal::finished(const Job& job, const codec::Event& result, codec::JobTimes times) {
  const Lease& lease = *job.lease();
  const Gateway& gateway = *lease.worker->gateway;
  EndedJobs& log = result.kind == codec::EventKind::completed ? completed_ : failed_or_returned_;
  const auto group_of_offer = [&] {
    return EndedJobs::GroupId(job.queue().serial, job.broker().session->serial, gateway.serial);
  };
  if (!job.is_offered() || !log.can_add_to(group_of_offer())) {
    const codec::JobSubject subject = subject_of(job);
    log.start_group({gateway.space->serial, subject.broker, subject.job_type, subject.tenant, gateway.name},
                    job.is_offered() ? std::optional(group_of_offer()) : std::nullopt);
  }
  log.add({++ended_count_, clock_.unix_ms(), times, lease.provenance.attempt, result.kind}, job.key(),
          result.code ? codec::truncate_utf8(*result.code, codec::max_label_bytes) : std::string_view());
  if (topics_.is_watched()) publish_result(job, result, times);
}

[[gnu::noinline]] void Journal::publish_result(const Job& job, const codec::Event& result, codec::JobTimes times) {
  publish_lease(job, {.name = codec::name_of(result.kind),
                      .waited = times.waited,
                      .ran = times.ran,
                      .error = result.kind == codec::EventKind::failed ? std::optional(result.error) : std::nullopt,
                      .code = result.code,
                      .retry_after_ms = result.retry_after_ms,
                      .variables = result.variables});
}

void Journal::requeued(const Job& job, const Gateway& gateway, std::string_view reason) {
  if (!topics_.is_watched()) return;
  topics_.publish(job.broker().space->name,
                  {.name = "requeued", .job = subject_of(job), .gateway = gateway.name, .reason = reason});
}

void Journal::answered(const Job& job) {
  if (topics_.is_watched()) topics_.publish(job.broker().space->name, {"answered", subject_of(job)});
}

void Journal::withdrawn(const Job& job) {
  if (topics_.is_watched()) topics_.publish(job.broker().space->name, {"withdrawn", subject_of(job)});
}

void Journal::returned(const Job& job, codec::Returned reason) {
  const std::string_view gateway = job.lease() != nullptr ? job.lease()->worker->gateway->name : std::string_view();
  note_return(*job.broker().space,
              {.name = "returned", .job = subject_of(job), .gateway = gateway, .attempt = job.attempt()}, reason,
              times_of(job));
}

void Journal::refused(const Broker& broker, const codec::OfferedJob& offer, codec::Returned reason) {
  note_return(*broker.space, {"returned", subject_of(broker, offer)}, reason, {});
}

void Journal::note_return(const Namespace& space, codec::DebugEvent event, codec::Returned reason,
                          codec::JobTimes times) {
  event.reason = codec::name_of(reason);
  event.waited = times.waited;
  event.ran = times.ran;
  if (topics_.is_watched()) topics_.publish(space.name, event);
  if (reason == codec::Returned::full) return;
  const codec::JobSubject& job = event.job;
  failed_or_returned_.start_group({space.serial, job.broker, job.job_type, job.tenant, event.gateway});
  failed_or_returned_.add({++ended_count_, clock_.unix_ms(), times, event.attempt, codec::EventKind::returned}, job.key,
                          event.reason);
}

std::vector<codec::EndedJobView> Journal::find_recent(const Namespace& space, codec::KeyView key) const {
  EndedJobs::Latest latest;
  completed_.find(space.serial, key, latest);
  failed_or_returned_.find(space.serial, key, latest);
  std::vector<codec::EndedJobView> jobs;
  jobs.reserve(latest.size());
  for (const auto& [broker, found] : latest) jobs.push_back(found.second);
  return jobs;
}

}  // namespace jobstream::core
