// A backlog that is offered whole and then worked off, with a check of the order in which its jobs come.

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <future>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>

#include "jobstream/broker.hpp"
#include "jobstream/gateway.hpp"
#include "tests/bench/drivers/payload.hpp"
#include "tests/bench/drivers/process.hpp"
#include "tests/bench/drivers/roles.hpp"
#include "tests/bench/drivers/tally.hpp"

namespace bench {
namespace {

using jobstream::Job;
using jobstream::Outcome;

constexpr const char* drained_type = "drained";

/// Travels in the job's variables, in place of a due time.
struct Stamp {
  /// Its priority, concurrency key or tenant.
  std::uint32_t group = 0;
  /// How many jobs must be pushed before it: of its key if it has one, and otherwise of all.
  std::uint32_t predecessors = 0;
};

/// Puts each job into a random group.
std::vector<Stamp> plan_backlog(const Flags& flags) {
  std::mt19937_64 random(flags.seed);
  std::vector<std::uint32_t> group_sizes(flags.groups);
  std::vector<Stamp> stamps(flags.jobs);
  for (Stamp& stamp : stamps) {
    stamp.group = static_cast<std::uint32_t>(random() % flags.groups);
    stamp.predecessors = group_sizes[stamp.group]++;
  }
  if (flags.group_by == "priority") {
    std::vector<std::uint32_t> more_urgent(flags.groups);
    std::exclusive_scan(group_sizes.rbegin(), group_sizes.rend(), more_urgent.rbegin(), 0U);
    for (Stamp& stamp : stamps) stamp.predecessors += more_urgent[stamp.group];
  } else if (flags.group_by == "tenant") {
    // A tenant's second job comes after every tenant's first, and so on.
    std::vector<std::uint32_t> rounds(flags.jobs);
    for (const Stamp& stamp : stamps) ++rounds[stamp.predecessors];
    std::exclusive_scan(rounds.begin(), rounds.end(), rounds.begin(), 0U);
    for (Stamp& stamp : stamps) stamp.predecessors = rounds[stamp.predecessors];
  }
  return stamps;
}

jobstream::Variables read_cpu_ns(const Flags& flags, jobstream::Value since) {
  jobstream::Variables by_pid;
  for (const int pid : flags.watched_pids)
    by_pid.set(std::to_string(pid), cpu_ns(pid) - since.get_or<std::int64_t>(std::to_string(pid), 0));
  return by_pid;
}

/// Keeps each job running while some more arrive, or a limit that is not kept could not show.
class Checker {
 public:
  explicit Checker(const Flags& flags)
      : capacity_(flags.capacity), completed_by_key_(flags.group_by == "key" ? flags.groups : 0) {}

  void take(Job job) {
    const auto stamp = std::bit_cast<Stamp>(due_time_of(job.variables().msgpack()));
    const std::lock_guard held(mutex_);
    if (!completed_by_key_.empty()) {
      if (completed_by_key_.at(stamp.group) != stamp.predecessors) fail("a job broke its key's limit or order");
    } else if (stamp.predecessors >= completed_ + capacity_) {
      // Handlers run on several threads, so jobs that have slots at once may come here in any order.
      fail("a job came before its turn");
    }
    running_.emplace_back(std::move(job), stamp.group);
    has_new_job_ = true;
    if (running_.size() > capacity_ / 16) complete_oldest();
  }

  /// The last jobs have none behind them.
  void complete_all_if_quiet() {
    const std::lock_guard held(mutex_);
    if (std::exchange(has_new_job_, false)) return;
    while (!running_.empty()) complete_oldest();
  }

 private:
  void complete_oldest() {
    auto& [job, group] = running_.front();
    ++completed_;
    if (!completed_by_key_.empty()) ++completed_by_key_[group];
    job.complete();
    running_.pop_front();
  }

  std::size_t capacity_;
  std::mutex mutex_;
  std::vector<std::uint32_t> completed_by_key_;
  std::deque<std::pair<Job, std::uint32_t>> running_;
  std::size_t completed_ = 0;
  bool has_new_job_ = false;
};

}  // namespace

void jobstream_filler(const Flags& flags) {
  if (flags.jobs == 0) fail("a filler needs --jobs");
  const std::vector<Stamp> stamps = plan_backlog(flags);
  std::promise<void> all_completed;
  std::size_t completed = 0;
  const auto on_outcome = [&](const Outcome& outcome) {
    if (outcome.kind != Outcome::Kind::completed) fail("a job did not complete: " + outcome.reason + outcome.error);
    if (++completed == flags.jobs) all_completed.set_value();
  };
  jobstream::GatewayStreamer streamer({.endpoint = flags.server,
                                       .on_outcome = on_outcome,
                                       .max_pending_jobs = SIZE_MAX,
                                       .max_pending_bytes = SIZE_MAX});
  if (!streamer.streams(drained_type).empty()) fail("the drainer must wait until the backlog is in");
  jobstream::Offer offer{.key = 0, .job_type = drained_type, .variables = make_variables(flags)};
  const bool by_priority = flags.group_by == "priority";
  std::string* const label = flags.group_by == "key" ? &offer.concurrency_key : &offer.tenant;

  const jobstream::Variables first_cpu_ns = read_cpu_ns(flags, jobstream::Variables().view());
  const std::int64_t own_first_cpu_ns = cpu_ns(0);
  const std::int64_t first_ns = now_ns();
  for (std::size_t key = 0; const Stamp stamp : stamps) {
    offer.key = ++key;
    if (by_priority) {
      offer.priority = static_cast<std::int32_t>(stamp.group);
    } else {
      *label = "customer-" + std::to_string(stamp.group);
    }
    set_due_time(offer.variables, std::bit_cast<std::int64_t>(stamp));
    if (streamer.offer(offer) != jobstream::Admission::accepted) fail("an offer was not accepted");
  }
  announce("offered");
  all_completed.get_future().wait();
  const auto window_ns = static_cast<double>(now_ns() - first_ns);
  announce("done", jobstream::Variables()
                       .set("jobs", flags.jobs)
                       .set("window_jobs", flags.jobs)
                       .set("jobs_per_s", 1e9 * static_cast<double>(flags.jobs) / window_ns)
                       .set("own_cpu_ns", cpu_ns(0) - own_first_cpu_ns)
                       .set("cpu_ns_by_pid", read_cpu_ns(flags, first_cpu_ns.view()))
                       .set("payload_bytes", offer.variables.view().msgpack().size()));
  quit();
}

void jobstream_drainer(const Flags& flags) {
  Tally tally(flags);
  Checker checker(flags);
  announce("paused");
  wait_for_resume();
  jobstream::Gateway gateway;
  gateway.add_worker({.job_type = drained_type,
                      .capacity = static_cast<std::uint32_t>(flags.capacity),
                      .properties = {.all_tenants = flags.group_by == "tenant"}},
                     [&](Job job) {
                       tally.handle(job.variables().msgpack());
                       checker.take(std::move(job));
                     });
  gateway.add_sidecar(flags.server);
  const std::jthread finisher([&checker] {
    for (;; sleep_until(now_ns() + ns_per_ms / 2)) checker.complete_all_if_quiet();
  });
  tally.run();
}

}  // namespace bench
