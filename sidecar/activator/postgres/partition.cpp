#include "sidecar/activator/postgres/partition.hpp"

#include "sidecar/server/log.hpp"

namespace jobstream::postgres {

Partition::Partition(Tenure tenure, StreamerGroup& group, GatewayStreamer::Options options, Inbox<Report>& reports,
                     Holdings& holdings)
    : tenure_(tenure), reports_(reports), holdings_(holdings), streamer_(group, complete(std::move(options))) {}

GatewayStreamer::Options Partition::complete(GatewayStreamer::Options options) {
  options.connection.name += std::to_string(number());
  options.connection.on_notice = [this](const Notice& notice) { on_notice(notice); };
  options.on_outcome = [this](const Outcome& outcome) { on_outcome(outcome); };
  options.on_progress = [this](const Key& key, const Variables& checkpoint) { on_progress(key, checkpoint); };
  // ReadAhead sets the limits, for all partitions together.
  options.max_pending_jobs = options.max_pending_bytes = SIZE_MAX;
  options.term = static_cast<std::uint64_t>(term());
  options.confirms = true;
  return options;
}

void Partition::offer(const std::string& job_type, const std::string& tenant, const JobRow& row) {
  {
    const std::scoped_lock lock(mutex_);
    offered_[row.id.job_id] = {row.id.run, {row.attempts, row.max_attempts}};
  }
  try {
    send({.key = row.id.job_id,
          .job_type = job_type,
          .tenant = tenant,
          .headers = row.headers == "{}" ? Variables() : Variables::from_json(row.headers),
          .variables = Variables::from_json(row.variables),
          .again = row.id.job_id <= tenure_.last_inherited_id,
          .run = row.id.run,
          .priority = row.sort_key.priority(),
          .concurrency_key = std::string(row.concurrency_key),
          .concurrency_limit = row.concurrency_limit,
          .checkpoint = row.checkpoint.empty() ? Variables() : Variables(Value(row.checkpoint))});
  } catch (const std::invalid_argument& error) {
    // Only a row that was written past jobstream.enqueue() gets here.
    reports_.push(
        OutcomeReport{weak_from_this(),
                      row.id,
                      {row.attempts, row.max_attempts},
                      {.kind = Outcome::Kind::returned, .error = error.what(), .reason = std::string(invalid_job)}});
  }
}

void Partition::send(const Offer& offer) {
  try {
    streamer_.offer(offer);
  } catch (const Error&) {
    // The client has given up, which on_notice() hears too. The job is left to the next term.
  }
}

void Partition::cancel(std::int64_t job_id) {
  std::unique_lock lock(mutex_);
  const bool is_offered = !offered_.try_emplace(job_id).second;
  lock.unlock();
  if (!is_offered && job_id > tenure_.last_inherited_id)
    return on_outcome({.kind = Outcome::Kind::returned, .key = job_id, .reason = "cancelled"});
  // It may be running for an earlier holder, and the client cancels only what it has offered. No worker has this type.
  if (!is_offered) send({.key = job_id, .job_type = "jobstream.cancelled", .again = true});
  streamer_.cancel(job_id);
}

void Partition::confirm(RunId id, const Outcome& outcome) {
  streamer_.confirm(outcome);
  const std::scoped_lock lock(mutex_);
  if (const auto job = offered_.find(id.job_id); job != offered_.end() && job->second.run == id.run)
    offered_.erase(job);
}

void Partition::close() {
  is_closed_ = true;
  streamer_.close();
}

std::optional<Partition::Offered> Partition::find(std::int64_t job_id) {
  const std::scoped_lock lock(mutex_);
  const auto job = offered_.find(job_id);
  return job == offered_.end() ? std::nullopt : std::optional(job->second);
}

void Partition::on_outcome(const Outcome& outcome) {
  if (outcome.kind == Outcome::Kind::abandoned) return;
  const auto job_id = static_cast<std::int64_t>(outcome.key.number());
  if (const auto job = find(job_id))
    reports_.push(OutcomeReport{weak_from_this(), {job_id, job->run}, job->attempts, outcome});
}

void Partition::on_progress(const Key& key, const Variables& checkpoint) {
  const auto job_id = static_cast<std::int64_t>(key.number());
  if (const auto job = find(job_id)) reports_.push(ProgressReport{weak_from_this(), {job_id, job->run}, checkpoint});
}

void Partition::on_notice(const Notice& notice) {
  const bool has_failed = notice.kind == Notice::Kind::failed;
  if (has_failed) holdings_.drop(number(), term());
  // SidecarWatch tells of the connection once, and not for each partition. Being deposed is part of any move.
  const bool is_trouble = notice.kind == Notice::Kind::refused || (has_failed && notice.code != "deposed");
  log::write(is_trouble ? log::Level::warn : log::Level::debug, "partition {}: {}", number(), notice.message);
}

}  // namespace jobstream::postgres
