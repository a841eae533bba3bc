// Terms, roll calls, confirmations and pulls, as one sidecar sees them.
#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

/// Its peers have every feature, and it has run for longer than its reclaim window of 10 s.
struct ClusterRig : CoreRig {
  static constexpr const char* features = R"("features":["moves","confirmations","pulls"])";
  static constexpr const char* again = R"("again":true)";

  explicit ClusterRig(Millis uptime = 10s, std::uint64_t seed = 1) : CoreRig({}, seed) { pass(uptime); }

  Peer& worker(const std::string& name = "gw", int capacity = 4) {
    Peer& peer = gateway(name, features);
    peer.add("w1", capacity);
    return peer;
  }
  Peer& leader(int term) { return broker(features + (R"(,"term":)" + std::to_string(term))); }
};

BOOST_FIXTURE_TEST_SUITE(cluster, ClusterRig)

BOOST_AUTO_TEST_CASE(a_new_leaders_backlog_waits_for_the_last_answer_and_fresh_jobs_do_not) {
  Peer& first = worker("first");
  Peer& second = worker("second", 0);
  Peer& b = leader(2);
  b.offer({1, 2}, again);
  b.offer({3});
  first.answer();
  BOOST_TEST(first.news() == "3");
  BOOST_TEST(second.reclaim(1));
  second.answer();
  BOOST_TEST(first.news() == "2");
}

BOOST_AUTO_TEST_CASE(a_released_gateway_never_answers_so_the_window_applies) {
  Peer& gw = worker();
  gateway("released");
  leader(2).offer({1}, again);
  gw.answer();
  pass(9999ms);
  BOOST_TEST(gw.news() == "");
  pass(1ms);
  BOOST_TEST(gw.news() == "1");
}

BOOST_AUTO_TEST_CASE(a_roll_call_waits_for_a_gateway_that_is_cut_off_but_not_for_one_that_left) {
  Peer& gw = worker();
  worker("left").send("bye");
  worker("cut").disconnect();
  pass(7s);
  leader(2).offer({1}, again);
  gw.answer();
  pass(2999ms);
  BOOST_TEST(gw.news() == "");
  pass(1ms);
  BOOST_TEST(gw.news() == "1");
}

BOOST_AUTO_TEST_CASE(a_restarted_sidecar_waits_for_the_gateways_on_its_predecessors_roster) {
  Peer& old_broker = broker(features);
  worker("first");
  worker("second");
  pass(10ms);
  const codec::Roster roster = old_broker.roster().value();

  ClusterRig next(0s, 2);
  next.broker(features + (',' + json_field(roster))).offer({1}, again);
  Peer& first = next.worker("first");
  first.answer(roster);
  next.worker("stranger", 0).answer();
  BOOST_TEST(first.news() == "");
  next.worker("second", 0).answer(roster);
  BOOST_TEST(first.news() == "1");
}

BOOST_AUTO_TEST_CASE(a_young_sidecar_vouches_for_its_gateways_unless_a_broker_has_a_past) {
  ClusterRig young(0s);
  Peer& gw = young.worker();
  Peer& b = young.leader(1);
  young.pass(10ms);
  BOOST_TEST(!b.roster().has_value());
  b.offer({1});
  BOOST_TEST(b.roster().value().digest == gw.roster().value().digest);
  BOOST_TEST(gw.roster().value().digest != codec::Roster::unsure);

  const codec::Roster sure = b.roster().value();
  b.offer({2}, again);
  young.pass(10ms);
  BOOST_TEST(b.roster().value().digest == codec::Roster::unsure);
  BOOST_TEST(gw.roster().value().digest == codec::Roster::unsure);
  young.broker(features + (R"(,"term":1,)" + json_field(sure))).offer({2}, again);
  gw.answer();
  BOOST_TEST(gw.news() == "1");
}

BOOST_AUTO_TEST_CASE(the_digest_of_a_roster_never_changes_between_releases) {
  Peer& gw = worker("gw");
  pass(10ms);
  // In Python: uuid.uuid5(uuid.UUID(int=0), "gw").int % 2**52
  BOOST_TEST(gw.roster().value().digest == 3951799164383652U);
}

BOOST_AUTO_TEST_CASE(a_lower_term_is_deposed_and_stays_refused) {
  Peer& first = leader(1);
  Peer& second = leader(2);
  BOOST_TEST(first.news() == "ended:deposed");
  Peer& gw = worker();
  gw.send("depose", R"("leaders":[{"broker":"b","term":2}])");
  BOOST_TEST(second.news() == "");
  gw.send("depose", R"("leaders":[{"broker":"b","term":3}])");
  BOOST_TEST(second.news() == "ended:deposed");
  BOOST_TEST(contains(refusal_of_hello("broker", "b", R"("term":2)"), "deposed"));
  BOOST_TEST(!leader(3).welcome().session.empty());
}

BOOST_AUTO_TEST_CASE(a_broker_without_a_term_cannot_be_deposed) {
  Peer& b = broker(features);
  worker().send("depose", R"("leaders":[{"broker":"b","term":3}])");
  BOOST_TEST(b.news() == "");
}

BOOST_AUTO_TEST_CASE(a_result_is_delivered_again_until_it_is_confirmed) {
  Peer& gw = worker("gw", 1);
  Peer& b = broker(features);
  b.offer({1, 2}, R"("run":7)");
  gw.report("complete", 1);
  BOOST_TEST(gw.news() == "1 2");
  BOOST_TEST(b.news() == "1:completed");

  Peer& next = broker(features);
  BOOST_TEST(gw.news() == "kept:1");
  next.offer({1}, again);
  BOOST_TEST(next.news() == "1:completed");
  next.send("confirm", R"("jobs":[{"key":1,"run":8}])");
  BOOST_TEST(gw.news() == "");
  next.send("confirm", R"("jobs":[{"key":1,"run":7}])");
  BOOST_TEST(gw.news() == "stored:1");
}

BOOST_AUTO_TEST_CASE(a_result_outlasts_its_retention_while_its_broker_is_back) {
  Peer& gw = worker();
  Peer& b = broker(features);
  b.offer({1});
  gw.report("complete", 1);
  b.send("bye");
  pass(4min);
  Peer& next = broker(features);
  pass(2min);
  next.offer({1}, again);
  BOOST_TEST(next.news() == "1:completed");
}

BOOST_AUTO_TEST_CASE(a_stored_failure_that_comes_again_does_not_displace_its_retry) {
  Peer& late = worker("late");
  Peer& gw = worker();
  BOOST_TEST(late.reclaim(1, R"("run":1,"ran_ms":900,"reported_as":5)"));
  late.report("fail", 1, R"("error":"no")");
  BOOST_TEST(gw.reclaim(1, R"("run":2,"ran_ms":300)"));
  BOOST_TEST(!late.reclaim(1, R"("run":1,"ran_ms":900,"reported_as":5)"));
  Peer& b = broker(features);
  b.offer({1}, R"("again":true,"run":2)");
  gw.report("complete", 1);
  BOOST_TEST(b.news() == "1:completed");
}

BOOST_AUTO_TEST_CASE(a_declined_job_keeps_its_place_and_spends_no_attempt) {
  Peer& busy = worker("busy", 1);
  broker().offer({1, 2});
  busy.add("w1", 0);
  busy.report("decline", 1);
  BOOST_TEST(worker("idle").news() == "1 2");
}

BOOST_AUTO_TEST_CASE(a_paused_worker_sees_what_waits_and_pulls_the_oldest) {
  Peer& gw = worker("gw", 0);
  Peer& b = broker();
  b.offer({1});
  pass(30ms);
  b.offer({2, 3});
  pass(5ms);
  BOOST_TEST(gw.send("peek", R"("count":2)") == R"({"waiting_ms":[35,5]})");
  gw.send("pull", R"("count":1)");
  BOOST_TEST(gw.news() == "1");
  gw.report("complete", 1);
  BOOST_TEST(gw.news() == "");
}

BOOST_AUTO_TEST_CASE(a_growing_hold_is_as_long_as_the_job_had_run_up_to_twice_the_timeout) {
  for (const auto& [ran, hold] : {std::pair(5ms, 20ms), std::pair(3000ms, 3000ms), std::pair(40000ms, 10000ms)}) {
    ClusterRig rig;
    Peer& cut = rig.gateway("cut");
    cut.send("add_worker", R"("job_type":"pay","reclaim_grows":true,"properties":{"lease_ms":60000,"reclaim_ms":20})");
    rig.broker().offer({1});
    Peer& idle = rig.worker("idle");
    rig.pass(ran);
    cut.disconnect();
    rig.pass(hold - 1ms);
    BOOST_TEST(idle.news() == "");
    rig.pass(1ms);
    BOOST_TEST(idle.news() == "1#2");
  }
}

BOOST_AUTO_TEST_CASE(a_drain_holds_a_cut_off_job_for_its_reclaim) {
  Peer& gw = gateway();
  gw.add("w1", 1, R"("reclaim_ms":1000)");
  Peer& b = broker();
  b.offer({1});
  join("operator", "ops").send("drain");
  gw.disconnect();
  Peer& back = worker();
  BOOST_TEST(back.reclaim(1));
  back.report("complete", 1);
  BOOST_TEST(b.news() == "1:completed ended:shutdown");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
