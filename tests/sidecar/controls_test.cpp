#include <fmt/format.h>

#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

struct Steered : CoreRig {
  static constexpr const char* steering = R"("features":["steering"])";
  static constexpr const char* pause = R"("kind":"pause","name":"pay")";
  static constexpr const char* resume = R"("kind":"pause","name":"pay","lifted":true)";

  void limit(const std::string& per_second) { op.control(R"("kind":"rate","name":"pay","per_second":)" + per_second); }

  Peer& gw = gateway();
  Peer& b = broker(steering);
  Peer& op = join("operator", "ann");
};

BOOST_FIXTURE_TEST_SUITE(controls, Steered)

BOOST_AUTO_TEST_CASE(a_pause_lets_running_jobs_finish_and_takes_offers) {
  gw.add("w1", 9);
  b.offer({1});
  pass(5ms);
  BOOST_TEST(op.control(pause) ==
             R"({"controls":[{"kind":"pause","name":"pay","set_at":5,"by":"operator ann"}],"brokers":1})");
  b.offer({2, 3});
  BOOST_TEST(gw.complete_all() == "1");
  BOOST_TEST(b.news() == "1:completed");
  BOOST_TEST(contains(op.find(2), R"("why":"paused")"));
  BOOST_TEST(contains(op.send("status"), R"("blocked":{"paused":2}}],"controls":[{"kind":"pause")"));
  BOOST_TEST(gw.send("peek", R"("count":9)") == R"({"waiting_ms":[]})");
  gw.send("pull", R"("count":9)");
  BOOST_TEST(gw.news() == "");
  op.control(resume);
  BOOST_TEST(gw.news() == "2 3");
  BOOST_TEST(!contains(op.send("status"), R"("controls")"));
}

BOOST_AUTO_TEST_CASE(a_pause_holds_for_a_type_that_is_not_known_yet_and_can_end_by_itself) {
  op.control(R"("kind":"pause","name":"pay","for_ms":1000)");
  gw.add("w1", 9);
  b.offer({1});
  pass(999ms);
  BOOST_TEST(gw.news() == "");
  pass(1ms);
  BOOST_TEST(gw.news() == "1");
}

BOOST_AUTO_TEST_CASE(a_rate_spaces_jobs_out_and_takes_no_slot) {
  limit("10");
  gw.add("w1", 99);
  b.offer({1, 2, 3, 4, 5});
  BOOST_TEST(gw.news() == "1");
  BOOST_TEST(contains(op.find(2), R"("why":"rate_limited")"));
  BOOST_TEST(contains(op.send("status"), R"("capacity":99,"active":1,)"));
  BOOST_TEST(contains(op.send("status"), R"("blocked":{"rate_limited":4})"));
  pass(99ms);
  limit("10");
  BOOST_TEST(gw.news() == "");
  pass(102ms);
  BOOST_TEST(gw.news() == "2 3");
  op.control(R"("kind":"rate","name":"pay","lifted":true)");
  BOOST_TEST(gw.news() == "4 5");
}

BOOST_AUTO_TEST_CASE(a_burst_is_one_seconds_worth_or_one_job) {
  gw.add("w1", 99);
  limit("3.5");
  pass(1min);
  b.offer({1, 2, 3, 4});
  BOOST_TEST(gw.complete_all() == "1 2 3");
  limit("0.5");
  pass(1s);
  BOOST_TEST(gw.complete_all() == "4");
  pass(1min);
  b.offer({5, 6});
  pass(1999ms);
  BOOST_TEST(gw.news() == "5");
}

BOOST_AUTO_TEST_CASE(under_a_rate_tenants_take_turns_and_a_decline_does_not_count) {
  limit("1");
  b.offer({1, 2}, R"("tenant":"a")");
  b.offer({3}, R"("tenant":"b")");
  gw.add("w1", 9, R"("tenants":["a"])");
  gw.add("w2", 9, R"("tenants":["b"])");
  gw.report("decline", 1);
  BOOST_TEST(gw.news() == "1 3");
  pass(2s);
  BOOST_TEST(gw.news() == "1 2");
}

BOOST_AUTO_TEST_CASE(a_late_decline_does_not_let_two_jobs_start_together) {
  limit("1");
  gw.add("w1", 9);
  b.offer({1, 2, 3});
  pass(1s);
  gw.report("decline", 1);
  BOOST_TEST(gw.news() == "1 2");
}

BOOST_AUTO_TEST_CASE(every_control_stops_a_job_for_a_stream) {
  const std::string stream = R"("stream":)" + Variables::from_json(gw.add("w1", 9))["stream"].to_json();
  limit("1");
  b.offer({1, 2}, stream);
  pass(1s);
  op.control(pause);
  b.offer({3}, stream);
  op.control(resume);
  op.control(R"("kind":"cordon","name":"gw")");
  b.offer({4}, stream);
  BOOST_TEST(gw.news() == "1");
  BOOST_TEST(b.news() == "2:yielded 3:yielded 4:yielded");
}

BOOST_AUTO_TEST_CASE(a_cordon_outlasts_the_session_and_lets_it_reclaim) {
  gw.add("w1", 9, R"("reclaim_ms":500)");
  b.offer({1});
  op.control(R"("kind":"cordon","name":"gw")");
  b.offer({2});
  BOOST_TEST(contains(op.find(2), R"("why":"cordoned")"));
  Peer& back = gateway();
  back.add("w1", 9);
  BOOST_TEST(back.reclaim(1));
  BOOST_TEST(contains(op.send("status"), R"("cordoned":true,"active":1,)"));
  back.report("complete", 1);
  back.send("pull", R"("count":9)");
  BOOST_TEST(contains(op.send("status"), R"("cordoned":true,"active":0,)"));
  BOOST_TEST(back.news() == "");
  op.control(R"("kind":"cordon","name":"gw","lifted":true)");
  BOOST_TEST(back.news() == "2");
}

BOOST_AUTO_TEST_CASE(only_brokers_that_ask_are_told) {
  Peer& released = join("broker", "released");
  op.control(pause);
  BOOST_TEST(contains(b.last_message, R"("controls":[{"kind":"pause","name":"pay","set_at":1,"by":"operator ann"}])"));
  BOOST_TEST(released.last_message == "");
  op.control(resume);
  BOOST_TEST(contains(join("broker", "late", steering).last_message, R"("lifted":true,"set_at":2)"));
}

BOOST_AUTO_TEST_CASE(the_control_that_was_set_last_counts) {
  gw.add("w1", 9);
  pass(10ms);
  op.control(resume);
  BOOST_TEST(contains(b.control(R"("kind":"pause","name":"pay","set_at":9,"by":"operator bob")"), R"("lifted":true)"));
  b.offer({1});
  BOOST_TEST(gw.news() == "1");
  // As from a sidecar whose clock is ahead.
  b.control(R"("kind":"pause","name":"pay","set_at":99000,"by":"operator bob")");
  b.offer({2});
  BOOST_TEST(gw.news() == "");
  BOOST_TEST(contains(op.control(resume), R"("set_at":99001)"));
  BOOST_TEST(gw.news() == "2");
}

BOOST_AUTO_TEST_CASE(controls_belong_to_their_namespace) {
  Peer& other = join("broker", "b", R"("namespace":"other","create":true)");
  other.control(pause);
  gw.add("w1", 9);
  b.offer({1});
  BOOST_TEST(gw.news() == "1");
  other.send("bye");
  BOOST_TEST(!contains(join("broker", "b", R"("namespace":"other","create":true)").send("status"), R"("controls")"));
}

BOOST_AUTO_TEST_CASE(their_number_is_limited_and_lifted_ones_make_room) {
  std::vector<std::string> cordons;
  cordons.reserve(codec::max_controls);
  while (cordons.size() < codec::max_controls)
    cordons.push_back(fmt::format(R"({{"kind":"cordon","name":"g{}"}})", cordons.size()));
  BOOST_TEST(
      op.send("control", fmt::format(R"("controls":[{}])", fmt::join(cordons, ","))).ends_with(R"("brokers":1})"));
  BOOST_TEST(contains(op.control(pause), "limit_exceeded: a sidecar keeps 10000 pauses, rates and cordons"));
  op.control(R"("kind":"cordon","name":"g7","lifted":true)");
  BOOST_TEST(contains(op.control(pause), R"("brokers":1)"));
  BOOST_TEST(core().namespaces().at("default").controls.size() == codec::max_controls);
}

BOOST_AUTO_TEST_CASE(a_bad_control_is_refused) {
  BOOST_TEST(contains(gw.control(pause), "forbidden"));
  BOOST_TEST(contains(op.control(R"("kind":"stop","name":"pay")"), "kind must be pause, rate or cordon"));
  BOOST_TEST(contains(op.control(R"("kind":"pause")"), "name"));
  BOOST_TEST(contains(op.control(R"("kind":"cordon","name":"a b")"), "name must be 1 to 128"));
  BOOST_TEST(contains(op.control(R"("kind":"rate","name":"pay")"), "per_second"));
  BOOST_TEST(contains(op.control(R"("kind":"rate","name":"pay","per_second":0)"), "per_second must be a number from"));
  BOOST_TEST(contains(op.control(R"("kind":"rate","name":"pay","per_second":1,"for_ms":5)"), "until or for_ms"));
  BOOST_TEST(contains(op.control(R"("kind":"pause","name":"pay","until":9,"for_ms":5)"), "until or for_ms"));
}

BOOST_AUTO_TEST_CASE(an_operator_cancels_a_waiting_or_a_running_job) {
  gw.add("w1", 1);
  b.offer({1, 2});
  BOOST_TEST(contains(b.send("cancel_job", R"("broker":"b","key":1)"), "forbidden"));
  BOOST_TEST(op.send("cancel_job", R"("broker":"other","key":1)") == R"({"cancelled":false})");
  BOOST_TEST(op.send("cancel_job", R"("broker":"b","key":2)") == R"({"cancelled":true})");
  BOOST_TEST(op.send("cancel_job", R"("broker":"b","key":1)") == R"({"cancelled":true})");
  BOOST_TEST(op.send("cancel_job", R"("broker":"b","key":1)") == R"({"cancelled":false})");
  BOOST_TEST(b.news() == "2:cancelled 1:cancelled");
  BOOST_TEST(gw.news() == "1 revoked:1");
}

BOOST_AUTO_TEST_CASE(a_broker_that_was_away_hears_of_the_cancel_and_may_retry) {
  gw.add("w1", 9);
  b.offer({1}, R"("run":5)");
  b.send("bye");
  BOOST_TEST(op.send("cancel_job", R"("broker":"b","key":1)") == R"({"cancelled":true})");
  Peer& back = broker();
  back.offer({1}, R"("run":5,"again":true)");
  BOOST_TEST(back.news() == "1:cancelled");
  BOOST_TEST(gw.news() == "1 revoked:1");
  back.offer({1}, R"("run":6)");
  BOOST_TEST(gw.news() == "1");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
