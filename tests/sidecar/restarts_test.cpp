#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"
#include "tests/sim/audit.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;
constexpr const char* again = R"("again":true)";

BOOST_FIXTURE_TEST_SUITE(restarts, CoreRig)

BOOST_AUTO_TEST_CASE(only_the_same_job_offered_again_inherits_a_lease_or_a_result) {
  Peer& gw = gateway();
  gw.add("w1", 9);
  broker().offer({1, 2, 3, 4, 5, 6});
  gw.news();
  Peer& successor = broker();
  gw.report("complete", 5);
  gw.report("complete", 6);

  successor.offer({1, 5}, again);
  successor.offer({2}, R"("again":true,"tenant":"other")");
  successor.send("cancel", R"("keys":[3])");
  BOOST_TEST(gw.news() == "revoked:2 revoked:3");
  BOOST_TEST(gw.report("complete", 1));
  BOOST_TEST(successor.news() == "5:completed 1:completed");
  successor.offer({6});
  BOOST_TEST(gw.news() == "6");
}

BOOST_AUTO_TEST_CASE(an_unsent_result_is_kept_and_a_sent_one_is_not) {
  Peer& gw = gateway();
  Peer& first = broker();
  gw.add("w1", 9);
  first.offer({1, 2, 3});
  gw.report("complete", 1);
  first.reads = false;
  gw.report("fail", 2, R"("error":"no")");
  gw.report("complete", 3);
  gw.news();

  Peer& successor = broker();
  BOOST_TEST(contains(successor.send("find_job", R"("key":2)"), R"("state":"kept")"));
  successor.offer({1, 2}, again);
  BOOST_TEST(successor.news() == "2:failed");
  pass(5min);
  successor.offer({3}, again);
  BOOST_TEST(gw.news().ends_with(" 3"));
}

BOOST_AUTO_TEST_CASE(a_broker_whose_connection_is_gone_loses_its_session) {
  Peer& b = broker();
  b.offer({1});
  b.disconnect();
  pass(1s);
  sim::audit_empty(core());
}

BOOST_AUTO_TEST_CASE(a_hold_lasts_reclaim_ms_and_blocks_no_other_job) {
  Peer& first = gateway("first");
  Peer& b = broker();
  first.add("w1", 2, R"("reclaim_ms":1000)");
  b.offer({1, 2, 3});
  first.disconnect();
  Peer& second = gateway("second");
  second.add("w1", 9);
  BOOST_TEST(second.news() == "3");
  BOOST_TEST(second.reclaim(1));
  BOOST_TEST(!second.reclaim(1));
  pass(999ms);
  BOOST_TEST(second.news() == "");
  pass(1ms);
  BOOST_TEST(second.news() == "2#2");
}

BOOST_AUTO_TEST_CASE(an_unmatched_lease_leaves_a_hold_that_binds_only_again) {
  Peer& first = gateway("first");
  first.add("w1", 2, R"("reclaim_ms":1000)");
  broker().offer({1, 2});
  Peer& successor = broker();
  first.disconnect();
  Peer& second = gateway("second");
  second.add("w1", 9);
  successor.offer({1}, again);
  successor.offer({2});
  BOOST_TEST(second.news() == "2");
  pass(1s);
  BOOST_TEST(second.news() == "1");
}

BOOST_AUTO_TEST_CASE(bye_costs_no_attempt_and_no_hold) {
  Peer& b = broker();
  b.offer({1});
  for (int attempt = 1; attempt < 10; ++attempt) {
    Peer& gw = gateway();
    gw.add("w1", 1, R"("reclaim_ms":1000)");
    BOOST_TEST(gw.news().starts_with("1"));
    gw.send("bye");
  }
  BOOST_TEST(b.news() == "");
}

BOOST_AUTO_TEST_CASE(jobs_offered_again_wait_out_the_reclaim_window) {
  CoreRig rig({.reclaim_window = 10s});
  Peer& gw = rig.gateway();
  Peer& b = rig.broker();
  gw.add("w1", 1);
  b.offer({1, 2}, again);
  b.offer({3});
  BOOST_TEST(gw.news() == "3");
  BOOST_TEST(gw.reclaim(1));  // over the worker's capacity
  gw.report("complete", 1);
  gw.report("complete", 3);
  rig.pass(9999ms);
  BOOST_TEST(gw.news() == "");
  rig.pass(1ms);
  BOOST_TEST(gw.news() == "2");
}

BOOST_AUTO_TEST_CASE(a_job_on_hold_is_exhausted_only_if_no_one_reclaims_it) {
  CoreRig rig({.max_attempts = 1});
  Peer& first = rig.gateway();
  Peer& b = rig.broker();
  first.add("w1", 2, R"("reclaim_ms":1000)");
  b.offer({1, 2});
  Peer& second = rig.gateway();
  second.add("w1", 2);
  BOOST_TEST(second.reclaim(1));
  rig.pass(1s);
  second.report("complete", 1);
  BOOST_TEST(b.news() == "2:attempts_exhausted 1:completed");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
