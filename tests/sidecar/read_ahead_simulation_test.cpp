// Takes the PostgreSQL activator's read-ahead through seeded commits, retries, cancels, failed reads and moves.
#include <random>

#include "tests/sidecar/pending_table.hpp"

namespace jobstream::test {
namespace {

class ReadAheadSimulation {
 public:
  explicit ReadAheadSimulation(unsigned seed) : random_(seed) {
    pod_.max_scanned = one_in(2) ? 20'000 : 40;
    pod_.slots["served"].for_all_tenants = below(50);
    pod_.slots["partly served"].by_tenant["0"] = below(50);
  }

  void run() {
    for (int step = 0; step < 300; ++step) take_step();
    while (pod_.held.size() < partitions) move_partition(/*may_lose=*/false);
    drain();
    for (const auto& [lane, jobs] : pod_.lanes)
      BOOST_REQUIRE_MESSAGE(!is_served(jobs.begin()->second), "a job that could run was never offered");
    for (const char* type : types) pod_.slots[type].for_all_tenants = 10;
    drain();
    BOOST_REQUIRE(pod_.lanes.empty());
    BOOST_REQUIRE(pod_.read_ahead.lane_count() + pod_.read_ahead.bytes_in_flight() + pod_.read_ahead.jobs_in_flight() ==
                  0);
  }

 private:
  static constexpr std::size_t partitions = 3;
  static constexpr std::size_t memory_bytes = mebibyte;
  static constexpr std::size_t large_job_bytes = 50 * kibibyte;
  static constexpr std::array types{"served", "partly served", "unserved"};

  std::uint32_t below(std::size_t bound) { return static_cast<std::uint32_t>(random_() % bound); }
  bool one_in(std::size_t times) { return below(times) == 0; }
  bool is_served(const PendingJob& job) { return pod_.slots[job.job_type].of(job.tenant).has_value(); }

  void take_step() {
    pod_.pass(Millis(one_in(10) ? 2000 : below(20)));
    if (one_in(4)) enqueue();
    if (one_in(2)) on_offered(pod_.poll());
    if (one_in(30)) pod_.scan();
    if (one_in(40)) move_partition(/*may_lose=*/true);
    if (one_in(2)) store_some();
    if (one_in(2)) release_stored();
    // This read fails.
    if (one_in(10)) pod_.read_ahead.next_read(pod_.now);
    if (const auto jobs = pod_.read_once([this] { store_some(); })) on_offered(*jobs);
  }

  void enqueue() {
    const std::uint32_t key = below(8);
    pod_.commit({.job_type = types.at(below(types.size())),
                 .tenant = std::to_string(below(2)),
                 .key = key < 4 ? std::to_string(key) : "",
                 .limit = key == 0 ? 5U : 1U,
                 .priority = one_in(3) ? static_cast<std::int32_t>(below(40)) - 20 : 0,
                 .partition = static_cast<std::int32_t>(key % partitions),
                 .size_bytes = one_in(30) ? large_job_bytes : 2,
                 .age_us = key != 1 && one_in(4) ? below(10'000'000) : 0},
                one_in(5) ? 80 : 1 + static_cast<int>(below(5)));
  }

  void move_partition(bool may_lose) {
    const auto partition = static_cast<std::int32_t>(below(partitions));
    if (pod_.held.insert(partition).second) {
      pod_.read_ahead.on_partition_gained();
      pod_.scan();
      pod_.read_ahead.sweep(postgres::PartitionSet().set(static_cast<std::size_t>(partition)));
    } else if (may_lose) {
      pod_.held.erase(partition);
      pod_.read_ahead.on_partition_lost(partition);
      std::erase_if(offered_, [&](const auto& entry) { return entry.second.partition == partition; });
    }
  }

  void on_offered(const ModelPod::Jobs& jobs) {
    for (const PendingJob& job : jobs) {
      BOOST_REQUIRE(pod_.held.contains(job.partition));
      BOOST_REQUIRE_MESSAGE(!stored_.contains({job.id.job_id, job.id.run}), "a run was offered after it was stored");
      BOOST_REQUIRE_MESSAGE(offered_.emplace(job.id.job_id, job).second, "a run was offered twice in one term");
      if (job.key == "1" && job.id.run == 1) check_order(job);
    }
    const std::size_t slack_bytes = types.size() * (postgres::ReadAhead::min_type_bytes + large_job_bytes);
    BOOST_REQUIRE(pod_.read_ahead.bytes_in_flight() <= memory_bytes + slack_bytes);
  }

  /// The jobs of this key commit in the order in which they were enqueued.
  void check_order(const PendingJob& job) {
    for (const auto& [place, other] : pod_.lanes.at({job.job_type, job.tenant})) {
      if (other.id.job_id == job.id.job_id) return;
      const bool is_ahead = other.key == job.key && other.priority == job.priority && other.id.run == 1;
      if (is_ahead && !offered_.contains(other.id.job_id)) BOOST_FAIL("a job passed an earlier one of its key");
    }
  }

  /// Each ends, is retried, or was cancelled while no worker could have it.
  void store_some() {
    const std::size_t odds = 1 + below(10);
    std::erase_if(offered_, [&](const auto& entry) {
      PendingJob job = entry.second;
      if (!one_in(is_served(job) ? odds : 500)) return false;
      pod_.erase(job);
      stored_.emplace(job.id.job_id, job.id.run);
      unreleased_.push_back(job.id);
      ++job.id.run;
      if (one_in(8)) pod_.commit(job);
      return true;
    });
  }

  void release_stored() {
    for (const postgres::RunId id : std::exchange(unreleased_, {})) pod_.read_ahead.release(id, pod_.now);
  }

  void drain() {
    for (bool has_work = true; has_work;) {
      release_stored();
      on_offered(pod_.read_all());
      has_work = std::ranges::any_of(offered_, [this](const auto& entry) { return is_served(entry.second); });
      if (has_work) store_some();
    }
  }

  std::mt19937 random_;
  ModelPod pod_{memory_bytes};
  /// By job ID, until the outcome is stored.
  std::map<std::int64_t, PendingJob> offered_;
  std::set<std::pair<std::int64_t, std::uint32_t>> stored_;
  std::vector<postgres::RunId> unreleased_;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(postgres_simulation)

BOOST_AUTO_TEST_CASE(every_run_is_offered_once_in_a_term_in_bounded_memory) {
  for (unsigned seed = 1; seed <= 40; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) { ReadAheadSimulation(seed).run(); }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
