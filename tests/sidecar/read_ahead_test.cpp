// Which rows the PostgreSQL activator reads, and which it leaves.
#include "tests/sidecar/pending_table.hpp"

namespace jobstream::test {
namespace {

std::size_t count_with(const ModelPod::Jobs& jobs, std::string PendingJob::*field, const std::string& value) {
  return static_cast<std::size_t>(std::ranges::count(jobs, value, field));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(postgres_read_ahead)

using postgres::Lane;

BOOST_AUTO_TEST_CASE(a_sort_key_keeps_its_priority_and_puts_the_urgent_first) {
  std::optional<postgres::SortKey> before;
  for (const std::int32_t priority : {INT32_MAX, 1, 0, -1, INT32_MIN}) {
    const auto key = sort_key_of(priority, 5, 255);
    BOOST_TEST(key.priority() == priority);
    BOOST_CHECK(key.successor() == sort_key_of(priority, 5, 256));
    BOOST_CHECK(before < key);
    before = key;
  }
}

BOOST_AUTO_TEST_CASE(a_lane_is_read_as_far_as_its_workers_could_run) {
  ModelPod pod;
  pod.commit({}, 5000);
  BOOST_TEST(pod.read_all().size() == Lane::min_window_jobs);
  pod.slots["t"].by_tenant["a"] = 1000;
  BOOST_TEST(pod.read_all().size() == 2000U);
  BOOST_TEST(pod.read_all().empty());
}

BOOST_AUTO_TEST_CASE(the_window_grows_with_speed_and_shrinks_again) {
  ModelPod pod;
  pod.slots["t"].for_all_tenants = 1;
  pod.commit({}, 20'000);
  ModelPod::Jobs offered = pod.read_all();
  for (int round = 0; round < 5; ++round) {
    for (const PendingJob& job : std::exchange(offered, {})) pod.finish(job);
    while (const auto jobs = pod.read_once()) offered.insert(offered.end(), jobs->begin(), jobs->end());
  }
  BOOST_TEST(offered.size() > 1000U);
  for (const PendingJob& job : offered) pod.finish(job);
  pod.pass(Millis(2000));
  BOOST_TEST(pod.read_all().size() == Lane::min_window_jobs + 2);
}

BOOST_AUTO_TEST_CASE(an_urgent_job_passes_a_full_window_and_nothing_is_read_twice) {
  ModelPod pod;
  pod.commit({}, 1000);
  pod.read_all();
  pod.rows_scanned = 0;
  pod.commit({.priority = 1});
  const auto offered = pod.read_all();
  BOOST_REQUIRE(offered.size() == 1U);
  BOOST_TEST(offered.front().priority == 1);
  BOOST_TEST(pod.rows_scanned == 1U);
}

BOOST_AUTO_TEST_CASE(a_job_that_commits_late_is_found_behind_what_was_read) {
  ModelPod pod;
  pod.commit({}, 10);
  pod.read_all();
  // They are too large to come with the poll.
  pod.commit({.size_bytes = 10 * kibibyte, .age_us = 60'000'000});
  pod.commit({.size_bytes = 10 * kibibyte});
  pod.rows_scanned = 0;
  BOOST_TEST(pod.read_all().size() == 2U);
  BOOST_TEST(pod.rows_scanned == 2U);
}

BOOST_AUTO_TEST_CASE(a_long_line_of_one_key_keeps_out_no_other) {
  ModelPod pod;
  pod.max_scanned = 500;
  pod.commit({.key = "long"}, 3000);
  pod.commit({.key = "short"});
  pod.commit({});
  const auto offered = pod.read_all();
  BOOST_TEST(count_with(offered, &PendingJob::key, "long") == 1 + Lane::key_window_jobs);
  BOOST_TEST(count_with(offered, &PendingJob::key, "short") == 1U);
  BOOST_TEST(count_with(offered, &PendingJob::key, "") == 1U);
}

BOOST_AUTO_TEST_CASE(jobs_that_no_worker_serves_leave_most_of_the_memory) {
  ModelPod pod(16 * mebibyte);
  for (int type = 0; type < 100; ++type) pod.commit({.job_type = std::to_string(type), .size_bytes = mebibyte}, 10);
  pod.commit({.tenant = "unserved"}, 1000);
  pod.read_all();
  BOOST_TEST(pod.read_ahead.bytes_in_flight() < 5 * mebibyte);
  pod.slots["t"].by_tenant["a"] = 500;
  pod.commit({}, 1000);
  BOOST_TEST(count_with(pod.read_all(), &PendingJob::tenant, "a") == 1000U);
}

BOOST_AUTO_TEST_CASE(types_that_are_served_but_stuck_still_leave_each_other_a_share) {
  ModelPod pod(16 * mebibyte);
  for (int type = 0; type < 20; ++type) {
    pod.slots[std::to_string(type)].for_all_tenants = 100;
    pod.commit({.job_type = std::to_string(type), .size_bytes = 100 * kibibyte}, 200);
    BOOST_TEST(pod.read_all().size() >= 2U);
  }
  BOOST_TEST(pod.read_ahead.bytes_in_flight() < 16 * mebibyte + 20 * postgres::ReadAhead::min_type_bytes);
}

BOOST_AUTO_TEST_CASE(a_gained_partition_is_read_although_the_window_is_full) {
  ModelPod pod;
  pod.commit({.partition = 1}, 50);
  pod.commit({}, 1000);
  pod.read_all();
  pod.held.insert(1);
  pod.read_ahead.on_partition_gained();
  pod.scan();
  BOOST_TEST(std::ranges::count(pod.read_all(), 1, &PendingJob::partition) == 50);
}

BOOST_AUTO_TEST_CASE(a_polled_job_needs_no_read_unless_its_lane_has_unread_ones) {
  ModelPod pod;
  pod.commit({}, 3);
  BOOST_TEST(pod.poll().size() == 3U);
  BOOST_TEST(!pod.read_once().has_value());
  pod.commit({.size_bytes = 100 * kibibyte});
  pod.commit({});
  BOOST_TEST(pod.poll().empty());
  BOOST_TEST(pod.read_all().size() == 2U);
}

BOOST_AUTO_TEST_CASE(large_jobs_that_wait_for_a_busy_tenant_or_key_leave_room_for_others) {
  ModelPod pod(16 * mebibyte);
  pod.slots["t"].by_tenant = {{"a", 32}, {"busy", 1}};
  pod.commit({.tenant = "busy", .size_bytes = 200 * kibibyte}, 100);
  for (int key = 0; key < 8; ++key) pod.commit({.key = std::to_string(key), .size_bytes = 200 * kibibyte}, 50);
  pod.read_all();
  pod.commit({.key = "other"});
  pod.commit({});
  BOOST_TEST(pod.read_all().size() == 2U);
}

BOOST_AUTO_TEST_CASE(a_sweep_finds_the_first_jobs_of_each_priority_in_each_gained_partition) {
  ModelPod pod;
  pod.max_scanned = 500;
  pod.held = {0, 1, 2};
  for (const std::int32_t priority : {5, 0, INT32_MIN}) {
    for (const std::int32_t partition : pod.held) pod.commit({.priority = priority, .partition = partition}, 1000);
  }
  pod.scan();
  pod.read_ahead.sweep(postgres::PartitionSet().set(1).set(2));
  BOOST_TEST(pod.read_all().size() == Lane::min_window_jobs, "it waits for a worker");
  pod.slots["t"].for_all_tenants = 3;
  std::map<std::pair<std::int32_t, std::int32_t>, int> counts;
  for (const PendingJob& job : pod.read_all()) {
    if (job.partition != 0) ++counts[{job.partition, job.priority}];
  }
  BOOST_TEST(counts.size() == 6U);
  for (const auto& [group, count] : counts) BOOST_TEST(count == 70);
}

BOOST_AUTO_TEST_CASE(a_sweep_gives_up_on_a_very_long_line_of_other_partitions) {
  ModelPod pod;
  pod.max_scanned = 100;
  pod.held = {0, 1};
  pod.slots["t"].for_all_tenants = 1;
  pod.commit({}, 30'000);
  pod.commit({.priority = -1, .partition = 1});
  pod.scan();
  pod.read_ahead.sweep(postgres::PartitionSet().set(1));
  BOOST_TEST(std::ranges::count(pod.read_all(), 1, &PendingJob::partition) == 1);
  BOOST_TEST(pod.rows_scanned < 10'000U);
}

BOOST_AUTO_TEST_CASE(a_type_takes_half_of_the_lanes_at_most_and_more_as_they_drain) {
  ModelPod pod;
  std::size_t lanes = 0;
  while (pod.read_ahead.mark_all_unread("t", std::to_string(lanes))) ++lanes;
  BOOST_TEST(lanes == postgres::ReadAhead::max_lanes / 2);
  BOOST_TEST(pod.read_ahead.mark_all_unread("t", "7"));
  pod.read_once();
  BOOST_TEST(pod.read_ahead.mark_all_unread("t", "more"));
  BOOST_TEST(pod.read_ahead.mark_all_unread("other", "a"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
