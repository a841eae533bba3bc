#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"
#include "tests/sim/audit.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

BOOST_FIXTURE_TEST_SUITE(dispatch, CoreRig)

BOOST_AUTO_TEST_CASE(equivalent_workers_share_a_stream_whose_number_is_never_reused) {
  Peer& gw = gateway();
  const std::string stream = gw.add("w1", 1, R"("fetch_variables":["a","b"])");
  BOOST_TEST(gw.add("w2", 9, R"("fetch_variables":["b","a","b"],"tenants":[])") == stream);
  BOOST_TEST(contains(gw.add("w1", 1), "worker_conflict"));
  BOOST_TEST(contains(
      gw.send("remove_worker", R"("job_type":"pay","properties":{"lease_ms":60000,"fetch_variables":["a","b"]})"),
      R"("removed":2)"));
  BOOST_TEST(gw.add("w1", 1, R"("fetch_variables":["a","b"])") != stream);
  BOOST_TEST(contains(gw.add(" ", 1), "invalid: worker_id"));
  BOOST_TEST(contains(gw.send("remove_workers", R"("gateway":"other")"), "forbidden"));
}

BOOST_AUTO_TEST_CASE(an_unknown_op_is_told_apart_from_another_roles) {
  Peer& b = broker();
  BOOST_TEST(contains(b.send("teleport"), "unknown_op"));
  BOOST_TEST(contains(b.send("drain"), "forbidden"));
}

BOOST_AUTO_TEST_CASE(workers_take_turns_with_a_backlog_too) {
  Peer& one = gateway("one");
  Peer& two = gateway("two");
  Peer& b = broker();
  one.add("w1", 9);
  one.add("w2", 9);
  two.add("w1", 9);
  b.offer({1, 2, 3, 4, 5, 6});
  BOOST_TEST(one.news() == "1 2 4 5");
  BOOST_TEST(two.news() == "3 6");

  Peer& late = gateway("late");
  late.add("w1", 9);
  one.disconnect();
  BOOST_TEST(two.news() == "1#2 4#2");
  BOOST_TEST(late.news() == "2#2 5#2");
}

BOOST_AUTO_TEST_CASE(tenants_take_turns_for_a_single_slot) {
  Peer& gw = gateway();
  Peer& b = broker();
  b.offer({1, 2, 3}, R"("tenant":"a")");
  b.offer({7, 8}, R"("tenant":"b")");
  gw.add("w1", 1, R"("tenants":["a","b"])");
  for (const int key : {1, 7, 2, 8, 3}) {
    BOOST_TEST(gw.news() == std::to_string(key));
    gw.report("complete", key);
  }
}

BOOST_AUTO_TEST_CASE(a_lost_job_keeps_its_place_and_a_released_one_goes_last) {
  Peer& first = gateway("first");
  first.add("w1", 2);
  broker().offer({1, 2, 3, 4});
  first.add("w1", 0);
  first.report("release", 1);
  first.disconnect();
  Peer& second = gateway("second");
  second.add("w1", 9);
  BOOST_TEST(second.news() == "2#2 3 4 1#2");
}

BOOST_AUTO_TEST_CASE(a_revoked_lease_keeps_its_slot_until_it_is_reported) {
  Peer& gw = gateway();
  Peer& b = broker(R"("progress":true)");
  gw.add("w1", 1);
  b.offer({1});
  pass(59s);
  BOOST_TEST(gw.report("extend", 1, R"("lease_ms":2000)"));
  pass(1999ms);
  BOOST_TEST(gw.news() == "1");
  pass(1ms);
  BOOST_TEST(gw.news() == "revoked:1");
  BOOST_TEST(!gw.report("extend", 1, R"("lease_ms":2000)"));

  gw.send("remove_worker");
  gw.add("w1", 1);
  BOOST_TEST(gw.news() == "");
  BOOST_TEST(!gw.report("complete", 1));
  BOOST_TEST(gw.news() == "1#2");
  BOOST_TEST(gw.report("fail", 1, R"("error":"no")"));
  BOOST_TEST(b.news() == "1:activated 1:deadline 1:activated 1:failed");
}

BOOST_AUTO_TEST_CASE(a_job_for_one_stream_never_waits) {
  Peer& gw = gateway();
  Peer& b = broker();
  const std::string stream = R"("stream":)" + Variables::from_json(gw.add("w1", 2))["stream"].to_json();
  b.offer({9}, stream + R"(,"tenant":"other")");
  b.offer({1, 2, 3}, stream);
  gw.report("release", 1);
  gw.disconnect();
  b.offer({4}, stream);
  BOOST_TEST(b.news() == "9:yielded 3:yielded 1:yielded 2:yielded 4:yielded");
}

BOOST_AUTO_TEST_CASE(silence_ends_a_session_but_the_sidecars_own_stall_does_not) {
  Peer& gw = gateway();
  Peer& patient = join("gateway", "patient", R"("session_timeout_ms":20000)");
  gw.add("w1", 1);
  broker().offer({1});
  gw.heartbeats = patient.heartbeats = false;
  stall(1h);
  pass(4500ms);
  BOOST_TEST(gw.news() == "1");
  pass(500ms);
  BOOST_TEST(gw.news() == "ended:heartbeats_missed");
  BOOST_TEST(patient.send("heartbeat") == "{}");
  BOOST_TEST(
      contains(refusal_of_hello("gateway", "hasty", R"("session_timeout_ms":1999)"), "invalid: session_timeout_ms"));
}

BOOST_AUTO_TEST_CASE(a_created_namespace_takes_everything_with_it) {
  const std::string space = R"("namespace":"run")";
  BOOST_TEST(contains(refusal_of_hello("gateway", "gw", space + R"(,"create":true)"), "unknown_namespace"));
  broker(space + R"(,"create":true)");
  Peer& gw = join("gateway", "gw", space);
  gw.subscribe();
  gw.add("w1", 2, R"("reclaim_ms":60000)");
  Peer& successor = broker(space);
  successor.offer({1, 2, 3});
  successor.send("bye");
  BOOST_TEST(gw.news() == "1 2 ended:namespace_closed");
  sim::audit_empty(core());
}

BOOST_AUTO_TEST_CASE(a_drain_returns_what_waits_and_gives_running_jobs_until_its_timeout) {
  Peer& gw = gateway();
  Peer& b = broker();
  gw.add("w1", 3);
  b.offer({1, 2, 3, 4});
  join("operator", "ops").send("drain");
  b.offer({5});
  gw.report("complete", 1);
  gw.report("release", 2);
  BOOST_TEST(b.news() == "4:draining 5:draining 1:completed 2:draining");
  BOOST_TEST(contains(refusal_of_hello("broker", "new"), "draining"));
  pass(19999ms);
  BOOST_TEST(!core().finished());
  pass(1ms);
  BOOST_TEST(core().finished());
  BOOST_TEST(b.news() == "3:draining ended:shutdown");
  BOOST_TEST(gw.news() == "1 2 3 ended:shutdown");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
