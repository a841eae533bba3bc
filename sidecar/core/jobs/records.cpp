// How a job's record is made, moved, counted and checked. Every transition goes through these.
#include "codec/base/invariant.hpp"
#include "sidecar/core/jobs/lifecycle.hpp"

namespace jobstream::core {
namespace {

/// The arrows of the state diagram. A new record starts from `waiting`, and any record may be erased.
constexpr bool may_become(JobState from, JobState to) {
  using enum JobState;
  switch (to) {
    case waiting:
    case held:
    case closed: return true;
    case running: return from == waiting || from == held || from == running;
    // From the last two, a result that was on its way to the broker comes back.
    case finished: return from == running || from == closed || from == waiting;
  }
  return false;
}

}  // namespace

void Lifecycle::check(const Job& job) {
  const JobState state = job.state_;
  const bool may_go_out = state == JobState::waiting || state == JobState::held;
  invariant((job.lease_ != nullptr) == (state == JobState::running), "a job has a lease exactly while it runs");
  invariant(job.lease_ == nullptr || job.lease_->job == &job, "a job and its lease point at each other");
  invariant((job.result_ != nullptr) == (state == JobState::finished), "a job has a result exactly while finished");
  invariant((job.timer_ != nullptr) == (state == JobState::held || state == JobState::finished || job.is_tombstone()),
            "every hold, result and tombstone expires, and nothing else does");
  invariant(!job.is_offered() || may_go_out || state == JobState::running, "an offer ends with its final event");
  invariant(!job.is_offered() || job.broker_->session != nullptr, "an offer ends with its session");
  invariant(job.is_queued() == (job.is_offered() && may_go_out),
            "a job is queued exactly while it is offered and does not run");
  invariant(!job.keeps_place() || (may_go_out && !job.is_offered()),
            "a place is kept only for a job that will be offered again");
  invariant(!job.names_stream_ || state == JobState::running, "a job that names a stream never waits");
}

Instant Lifecycle::leave(Job& job) {
  count(job, false);
  job.is_backing_off_ = false;
  if (job.is_queued()) backlog_.dequeue(job);
  if (job.concurrency_key() != nullptr) keys_.leave(*job.extras_);
  return job.timer_ ? std::exchange(job.timer_, nullptr)->own_due_at : Instant();
}

void Lifecycle::enter(Job& job, JobState state, Instant due_at) {
  invariant(may_become(job.state_, state), "a job follows the arrows of its state diagram");
  job.state_ = state;
  if (due_at != never) {
    job.timer_ = std::make_unique<JobTimer>(JobTimer{&job, due_at, due_at});
    Timers& timers = state == JobState::held ? holds_ : state == JobState::finished ? results_ : tombstones_;
    timers.add(*job.timer_);
  }
  if (job.concurrency_key() != nullptr) keys_.enter(*job.extras_);
  if (job.is_offered() && state != JobState::running) backlog_.enqueue(job);
  count(job, true);
  check(job);
}

void Lifecycle::count(const Job& job, bool entering) {
  const auto adjust = [entering](std::size_t& total, std::size_t amount) {
    total = entering ? total + amount : total - amount;
  };
  if (job.is_offered()) {
    if (job.state_ == JobState::running) adjust(job.queue_->type->active, 1);
    return;
  }
  Namespace& space = *job.broker_->space;
  const std::size_t cost_bytes = unoffered_cost_bytes(job.broker_->name, job.key()) + job.steering_bytes();
  if (job.is_tombstone()) return adjust(memory_.tombstones_bytes, cost_bytes);
  adjust(space.remembered_jobs, 1);
  if (job.state_ == JobState::finished) {
    adjust(space.kept_results, 1);
    return adjust(memory_.results_bytes, cost_bytes + job.result_->event.size());
  }
  if (job.state_ == JobState::running) adjust(space.unmatched_leases, 1);
  adjust(memory_.unoffered_bytes, cost_bytes);
}

std::size_t Lifecycle::unoffered_cost_bytes(std::string_view broker, codec::KeyView key) {
  return Job::overhead_bytes + sizeof(JobTimer) + sizeof(BrokerRecord) + broker.size() + key.text.size();
}

Job& Lifecycle::create(BrokerRecord& broker, codec::KeyView key) {
  return broker.jobs.insert(Job::make(pool_, broker, key));
}

Job& Lifecycle::add_offer(BrokerRecord& broker, const codec::OfferedJob& offer, Job* record) {
  Pooled<Job> made = Job::make(pool_, broker, offer.key, offer.headers, offer.variables);
  Job& job = record != nullptr ? move_record(*record, std::move(made)) : broker.jobs.insert(std::move(made));
  job.queue_ = &backlog_.queue_for(*broker.space, offer.job_type, offer.tenant);
  job.offered_at_ = next_place_in_queue();
  job.names_stream_ = offer.stream.has_value();
  job.priority_ = offer.priority;
  if (job.extras_ || !offer.concurrency_key.empty() || !offer.checkpoint.empty()) take_steering(job, offer);
  backlog_.add_offered(job);
  return job;
}

[[gnu::noinline]] void Lifecycle::take_steering(Job& job, const codec::OfferedJob& offer) {
  JobExtras& extras = extras_of(job);
  if (extras.keeps_place) job.offered_at_ = extras.place.order;
  extras.place = job.place();
  if (!extras.checkpoint && !offer.checkpoint.empty())
    extras.checkpoint = std::make_unique<std::string>(offer.checkpoint);
  if (offer.concurrency_key.empty()) return ConcurrencyKeys::set_key(extras, nullptr);
  ConcurrencyKeys::set_key(extras, &keys_.find_or_make(*job.broker_->space, offer.job_type, offer.concurrency_key));
  keys_.set_limit(*extras.key, offer.concurrency_limit);
}

JobExtras& Lifecycle::extras_of(Job& job) {
  if (!job.extras_) job.extras_ = std::make_unique<JobExtras>(JobExtras{&job, job.place()});
  return *job.extras_;
}

void Lifecycle::set_checkpoint(Job& job, std::string_view checkpoint) {
  const std::size_t before_bytes = job.cost_bytes();
  extras_of(job).checkpoint = checkpoint.empty() ? nullptr : std::make_unique<std::string>(checkpoint);
  if (job.is_offered()) backlog_.on_resized(job, before_bytes);
}

void Lifecycle::send_to_back(Job& job) {
  const std::size_t before_bytes = job.cost_bytes();
  // The extras remember when it was first offered.
  extras_of(job);
  job.offered_at_ = next_place_in_queue();
  backlog_.on_resized(job, before_bytes);
}

[[gnu::noinline]] void Lifecycle::drop_extras(Job& job) {
  if (job.extras_) ConcurrencyKeys::set_key(*job.extras_, nullptr);
  job.extras_.reset();
}

[[gnu::noinline]] Job& Lifecycle::remove_offer(Job& job) {
  if (!job.is_offered()) return job;
  backlog_.remove_offered(job);
  return move_record(job, Job::make(pool_, *job.broker_, job.key()));
}

/// Carries over everything that does not belong to an offer.
[[gnu::noinline]] Job& Lifecycle::move_record(Job& from, Pooled<Job> to) {
  to->state_ = from.state_;
  to->run_ = from.run_;
  to->lease_ = from.lease_;
  to->lost_leases_ = from.lost_leases_;
  to->on_last_attempt_ = from.on_last_attempt_;
  to->lost_latest_lease_ = from.lost_latest_lease_;
  to->may_run_elsewhere_ = from.may_run_elsewhere_;
  to->follows_another_run_ = from.follows_another_run_;
  to->extras_ = std::move(from.extras_);
  if (to->extras_) to->extras_->job = to.get();
  if (to->lease_ != nullptr) leases_.rebind(*to->lease_, *to);
  auto& jobs = from.broker_->jobs;
  destroy(from);
  return jobs.insert(std::move(to));
}

void Lifecycle::destroy(Job& job) {
  if (job.extras_) drop_extras(job);
  const std::size_t payload_bytes = job.payload_bytes();
  pool_.recycle(job.broker_->jobs.extract(job), payload_bytes);
}

void Lifecycle::erase(Job& job) {
  invariant(job.lease_ == nullptr, "a running job keeps its record");
  BrokerRecord& broker = *job.broker_;
  if (job.is_offered()) backlog_.remove_offered(job);
  destroy(job);
  erase_if_unused(broker);
}

BrokerRecord& Lifecycle::broker_record(Namespace& space, std::string_view name) {
  if (BrokerRecord* found = find_in(space.broker_records, name)) return *found;
  auto made = std::make_unique<BrokerRecord>();
  BrokerRecord& record = *made;
  record.name = name;
  record.space = &space;
  space.broker_records.emplace(record.name, std::move(made));
  return record;
}

void Lifecycle::erase_if_unused(BrokerRecord& broker) {
  if (broker.session != nullptr || !broker.jobs.empty()) return;
  auto& records = broker.space->broker_records;
  records.erase(records.find(broker.name));
}

void Lifecycle::set_lost_leases(Job& job, std::uint32_t count) const {
  job.lost_leases_ = static_cast<std::uint16_t>(std::min<std::uint32_t>(count, UINT16_MAX));
  job.on_last_attempt_ = count > 0 && count + 1 >= limits_.max_attempts;
}

Instant Lifecycle::next_place_in_queue() {
  return last_place_in_queue_ = std::max(clock_.now(), last_place_in_queue_ + Instant::duration(1));
}

std::vector<Job*> Lifecycle::offered_jobs(const Broker& broker) {
  std::vector<Job*> jobs = broker.record->jobs.sorted_by(&Job::offered_at);
  std::erase_if(jobs, [](const Job* job) { return !job->is_offered(); });
  return jobs;
}

}  // namespace jobstream::core
