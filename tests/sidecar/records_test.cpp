// What a job's record remembers across leases, offers and sessions.
#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"
#include "tests/sim/audit.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

BOOST_FIXTURE_TEST_SUITE(records, CoreRig)

BOOST_AUTO_TEST_CASE(a_result_or_a_lease_answers_only_its_own_run) {
  Peer& gw = gateway();
  gw.add("w1", 9);
  for (const int key : {1, 2, 3, 4}) BOOST_TEST(gw.reclaim(key, R"("run":7)"));
  gw.report("fail", 1, R"("error":"no")");
  gw.report("fail", 2, R"("error":"no")");
  Peer& b = broker();
  b.offer({1, 3}, R"("run":7)");
  BOOST_TEST(b.news() == "1:failed");
  BOOST_TEST(gw.news() == "");
  b.offer({2, 4}, R"("again":true,"run":8)");
  BOOST_TEST(b.news() == "");
  BOOST_TEST(gw.news().starts_with("2 4"));
}

BOOST_AUTO_TEST_CASE(a_gateway_reclaims_only_the_run_that_waits) {
  CoreRig rig({.reclaim_window = 10s});
  Peer& gw = rig.gateway();
  gw.add("w1", 9);
  rig.broker().offer({1, 2}, R"("again":true,"run":8)");
  BOOST_TEST(!gw.reclaim(1, R"("run":7)"));
  BOOST_TEST(gw.reclaim(1, R"("run":8)"));
  BOOST_TEST(gw.reclaim(2));
}

BOOST_AUTO_TEST_CASE(a_broker_learns_which_keys_are_remembered) {
  Peer& gw = gateway();
  gw.add("w1", 3);
  Peer& first = broker();
  first.offer({1, 2, 3, 4});
  first.send("cancel", R"("keys":[3])");
  BOOST_TEST(!broker().welcome().remembered_keys);
  gw.report("complete", 2);
  auto keys = broker(R"("list_remembered":true)").welcome().remembered_keys.value();
  std::ranges::sort(keys);
  BOOST_CHECK((keys == std::vector<Key>{1, 2}));
}

BOOST_AUTO_TEST_CASE(a_cancelled_job_is_not_reclaimed) {
  Peer& first = gateway();
  Peer& b = broker();
  first.add("w1", 2, R"("reclaim_ms":1000)");
  b.offer({1, 2});
  // One is running, one is held, and one was offered to an earlier sidecar.
  b.send("cancel", R"("keys":[1])");
  first.disconnect();
  b.send("cancel", R"("keys":[2,3])");
  Peer& second = gateway();
  second.add("w1", 9);
  for (const int key : {1, 2, 3}) BOOST_TEST(!second.reclaim(key));
  b.offer({1});
  BOOST_TEST(second.news() == "1");
}

BOOST_AUTO_TEST_CASE(a_job_that_moved_and_finished_is_not_reclaimed_until_its_tombstone_runs_out) {
  Peer& first = gateway("first");
  Peer& b = broker();
  first.add("w1", 1);
  b.offer({1});
  first.disconnect();
  Peer& second = gateway("second");
  second.add("w1", 1);
  second.report("complete", 1);
  BOOST_TEST(!second.reclaim(1));
  BOOST_TEST(!broker().welcome().remembered);
  pass(5min);
  BOOST_TEST(core().memory().tombstones_bytes == 0U);
}

BOOST_AUTO_TEST_CASE(an_ordinary_job_leaves_no_tombstone) {
  Peer& gw = gateway();
  Peer& b = broker();
  gw.add("w1", 1);
  b.offer({1});
  gw.report("complete", 1);
  gw.send("bye");
  b.send("bye");
  sim::audit_empty(core());
}

BOOST_AUTO_TEST_CASE(a_failure_that_is_reported_twice_does_not_answer_the_retry) {
  Peer& first = gateway();
  Peer& b = broker();
  first.add("w1", 1);
  b.offer({1});
  first.report("fail", 1, R"("error":"no")");
  Peer& second = gateway();
  second.add("w1", 1);
  BOOST_TEST(!second.reclaim(1));
  b.offer({1}, R"("again":true)");
  BOOST_TEST(b.news() == "1:failed");
  BOOST_TEST(second.news() == "1");
}

BOOST_AUTO_TEST_CASE(a_cancelled_retry_still_refuses_the_run_before_it) {
  CoreRig rig({.reclaim_window = 0s, .max_attempts = 1});
  Peer& first = rig.gateway();
  Peer& b = rig.broker();
  first.add("w1", 1);
  b.offer({1});
  first.disconnect();
  b.offer({1});
  b.send("cancel", R"("keys":[1])");
  BOOST_TEST(b.news() == "1:attempts_exhausted 1:cancelled");
  Peer& second = rig.gateway();
  second.add("w1", 1);
  BOOST_TEST(!second.reclaim(1));
}

BOOST_AUTO_TEST_CASE(lost_leases_outlive_a_full_return_and_a_reconnect) {
  CoreRig rig({.reclaim_window = 0s, .max_attempts = 4, .job_memory_bytes = 25'000});
  const std::string large = R"("variables":{"v":")" + std::string(15'000, 'x') + "\"}";
  const auto take_job = [&]() -> Peer& {
    Peer& gw = rig.gateway();
    gw.add("w1", 1);
    BOOST_TEST(gw.news().starts_with("1"));
    return gw;
  };
  Peer& first = rig.broker();
  first.offer({1}, large);
  take_job().disconnect();
  first.offer({2}, R"("job_type":"other","variables":{"v":")" + std::string(12'000, 'x') + "\"}");
  BOOST_TEST(first.news() == "1:full");
  first.send("cancel", R"("keys":[2])");
  first.offer({1}, large);
  take_job().disconnect();

  rig.broker().offer({1}, large + R"(,"again":true)");
  Peer& doomed = take_job();
  Peer& last = rig.broker();
  doomed.disconnect();
  last.offer({1}, large + R"(,"again":true)");
  BOOST_TEST(last.news() == "");
  take_job().disconnect();
  BOOST_TEST(last.news() == "1:attempts_exhausted");

  // The broker has had its verdict, so another offer starts afresh.
  last.offer({1}, large);
  take_job().disconnect();
  BOOST_TEST(last.news() == "");
}

BOOST_AUTO_TEST_CASE(an_unmatched_lease_counts_once_as_finished) {
  Peer& gw = gateway();
  gw.add("w1", 2);
  broker().offer({1, 2});
  Peer& successor = broker();
  gw.report("complete", 1);
  gw.report("fail", 2, R"("error":"no")");
  successor.offer({1, 2}, R"("again":true)");
  const core::TypeCounters counters = core().sample().namespaces.at(0).types.at(0).counters;
  BOOST_TEST(counters.completed == 1U);
  BOOST_TEST(counters.failed == 1U);
}

BOOST_AUTO_TEST_CASE(reports_count_for_a_while_after_the_subscription_has_ended) {
  Peer& dying = gateway("dying");
  Peer& b = broker();
  dying.add("w1", 3);
  b.offer({1, 2, 3, 4});
  dying.news();
  dying.unsubscribe();
  for (const int key : {1, 2}) {
    pass(249ms);
    dying.report("complete", key);
  }
  BOOST_TEST(b.news() == "1:completed 2:completed");
  BOOST_TEST(dying.news() == "");

  Peer& other = gateway("other");
  other.add("w1", 9);
  BOOST_TEST(other.news() == "4");
  pass(250ms);
  BOOST_TEST(other.news() == "3#2");
  BOOST_TEST(dying.news() == "ended:disconnected");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
