// jobstream with several sidecars, through its public client libraries alone.

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <random>
#include <set>

#include "jobstream/broker.hpp"
#include "jobstream/gateway.hpp"
#include "tests/bench/drivers/payload.hpp"
#include "tests/bench/drivers/process.hpp"
#include "tests/bench/drivers/roles.hpp"
#include "tests/bench/drivers/tally.hpp"

namespace bench {
namespace {

using jobstream::GatewayStreamer;
using jobstream::Outcome;
using jobstream::Variables;

std::vector<std::string> sidecars_of(const Flags& flags) {
  std::vector<std::string> sidecars{flags.server};
  sidecars.insert(sidecars.end(), flags.more_servers.begin(), flags.more_servers.end());
  return sidecars;
}

jobstream::Offer sleeping_job(std::uint64_t key, std::size_t sleep_ms, std::int64_t due_ns) {
  jobstream::Offer offer{.key = key, .job_type = "sleep"};
  offer.variables.set("sleep_ms", sleep_ms).set_binary("due", std::string(sizeof due_ns, '\0'));
  set_due_time(offer.variables, due_ns);
  return offer;
}

void require_completed(const Outcome& outcome) {
  if (outcome.kind != Outcome::Kind::completed) fail("a job did not complete: " + outcome.to_json());
}

/// One partition's store, and the leaders that take it over from each other.
class MovingPartition {
 public:
  /// Returns the time from just before the new leader connects until a handler starts a job that it offered.
  std::int64_t move_to(const std::string& sidecar) {
    std::unique_lock lock(mutex_);
    const std::uint64_t term = ++term_;
    while (open_keys_.size() < backlog_jobs) open_keys_.insert(++last_key_);
    const std::set<std::uint64_t> keys = open_keys_;
    own_jobs_stored_ = 0;
    first_start_ns_ = INT64_MAX;
    const std::int64_t began_ns = began_ns_ = now_ns();

    const auto on_outcome = [this, term](const Outcome& outcome) { store(term, outcome); };
    const jobstream::Connection connection{.name = "p1", .on_notice = [](const jobstream::Notice& /*notice*/) {}};
    leaders_.emplace_back(GatewayStreamer::Options{
        .endpoint = sidecar, .connection = connection, .on_outcome = on_outcome, .term = term, .confirms = true});
    lock.unlock();
    for (const std::uint64_t key : keys) {
      jobstream::Offer offer = sleeping_job(key, job_ms, began_ns);
      // A new leader cannot know which of the stored jobs the last one had offered.
      offer.again = term > 1;
      leaders_.back().offer(offer);
    }
    lock.lock();
    stored_.wait(lock, [this] { return own_jobs_stored_ >= jobs_per_term; });
    const std::int64_t waited_ns = first_start_ns_ - began_ns;
    lock.unlock();
    if (leaders_.size() > 1) leaders_.pop_front();
    return waited_ns;
  }

  /// Returns how many jobs there were.
  std::uint64_t finish() {
    leaders_.back().wait_until_idle();
    if (!open_keys_.empty()) fail("the last leader is idle, but jobs are open");
    return last_key_;
  }

 private:
  static constexpr std::size_t backlog_jobs = 1000;
  static constexpr std::size_t jobs_per_term = 200;
  static constexpr std::size_t job_ms = 20;

  void store(std::uint64_t term, const Outcome& outcome) {
    const std::lock_guard lock(mutex_);
    // As in a real store, only the highest term may write.
    if (term != term_) return;
    require_completed(outcome);
    open_keys_.erase(outcome.key.number());
    leaders_.back().confirm(outcome);
    if (outcome.variables["due_ns"].as<std::int64_t>() != began_ns_) return;
    first_start_ns_ = std::min(first_start_ns_, outcome.variables["started_ns"].as<std::int64_t>());
    if (++own_jobs_stored_ == jobs_per_term) stored_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable stored_;
  std::uint64_t term_ = 0;
  std::uint64_t last_key_ = 0;
  std::set<std::uint64_t> open_keys_;
  std::int64_t began_ns_ = 0;
  /// These two are of the jobs that the present leader offered and no earlier one had started.
  std::int64_t first_start_ns_ = 0;
  std::size_t own_jobs_stored_ = 0;
  std::list<GatewayStreamer> leaders_;
};

}  // namespace

void jobstream_sleeper(const Flags& flags) {
  Tally tally(flags);
  const auto handler = [&tally](jobstream::Job job) {
    const std::int64_t started_ns = now_ns();
    const std::string_view variables = job.variables().msgpack();
    tally.handle(variables);
    sleep_until(started_ns + job.variables()["sleep_ms"].as<std::int64_t>() * ns_per_ms);
    job.complete(Variables().set("due_ns", due_time_of(variables)).set("started_ns", started_ns));
  };
  std::list<jobstream::Gateway> gateways(flags.gateways);
  for (jobstream::Gateway& gateway : gateways) {
    gateway.add_worker({.job_type = "sleep", .capacity = static_cast<std::uint32_t>(flags.capacity)}, handler);
    for (const std::string& sidecar : sidecars_of(flags)) gateway.add_sidecar(sidecar);
  }
  tally.run();
}

// Nothing that is drawn depends on the number of sidecars, so one seed is one load for any number of them.
void jobstream_burster(const Flags& flags) {
  constexpr std::size_t partition_count = 30;
  constexpr std::size_t jobs_per_burst = 48;
  constexpr std::size_t short_job_ms = 50;
  constexpr double mean_gap_ns = 500.0 * ns_per_ms;

  const std::vector<std::string> sidecars = sidecars_of(flags);
  jobstream::StreamerGroup group;
  std::vector<std::unique_ptr<GatewayStreamer>> partitions;
  while (partitions.size() < partition_count) {
    const GatewayStreamer::Options options{.endpoint = sidecars[partitions.size() % sidecars.size()],
                                           .on_outcome = require_completed};
    if (partitions.emplace_back(std::make_unique<GatewayStreamer>(group, options))->streams("sleep").empty())
      fail("a sidecar has no worker");
  }

  std::mt19937_64 random(flags.seed);
  std::uint64_t key = 0;
  const std::int64_t first_ns = now_ns();
  const std::int64_t end_ns = first_ns + static_cast<std::int64_t>(flags.window_ms) * ns_per_ms;
  for (std::int64_t due_ns = first_ns; due_ns < end_ns;
       due_ns += static_cast<std::int64_t>(mean_gap_ns * std::exponential_distribution()(random))) {
    sleep_until(due_ns);
    const std::size_t first_partition = random() % partition_count;
    const std::size_t spread = 1 + random() % 10;
    for (std::size_t index = 0; index < jobs_per_burst; ++index) {
      const std::size_t sleep_ms = random() % 10 == 0 ? flags.long_job_ms : short_job_ms;
      partitions[(first_partition + index % spread) % partition_count]->offer(sleeping_job(++key, sleep_ms, due_ns));
    }
  }
  for (const auto& partition : partitions) partition->wait_until_idle();
  announce("done", Variables().set("jobs", key));
  quit();
}

void jobstream_mover(const Flags& flags) {
  const std::vector<std::string> sidecars = sidecars_of(flags);
  MovingPartition partition;
  partition.move_to(sidecars.front());
  for (std::size_t move = 1; move <= flags.moves; ++move)
    announce("moved", Variables().set("waited_ns", partition.move_to(sidecars[move % sidecars.size()])));
  announce("done", Variables().set("jobs", partition.finish()));
  quit();
}

}  // namespace bench
