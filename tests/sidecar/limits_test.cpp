#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"

namespace jobstream::test {
namespace {

using namespace std::chrono_literals;
using Peer = CoreRig::Peer;

std::string payload(std::size_t size_bytes) { return R"("variables":{"v":")" + std::string(size_bytes, 'x') + "\"}"; }

}  // namespace

BOOST_AUTO_TEST_SUITE(limits)

BOOST_AUTO_TEST_CASE(each_refusal_names_its_flag) {
  CoreRig rig({.max_job_bytes = 100, .max_sessions = 2, .max_workers = 1, .max_namespaces = 1});
  Peer& gw = rig.gateway();
  BOOST_TEST(contains(rig.refusal_of_hello("broker", "b", R"("namespace":"more","create":true)"), "--max-namespaces"));
  rig.broker();
  BOOST_TEST(contains(rig.refusal_of_hello("gateway", "more"), "--max-sessions"));
  Peer& successor = rig.broker();
  gw.add("w1", 1);
  successor.offer({1});
  successor.offer({2}, payload(100));
  BOOST_TEST(successor.news() == "2:too_large");
  BOOST_TEST(contains(gw.send("complete", R"("jobs":[{"lease":1,)" + payload(100) + "}]"), "--max-job-bytes"));

  // A removed worker counts until its lease is reported.
  gw.send("remove_worker");
  BOOST_TEST(contains(gw.add("w2", 1), "--max-workers"));
  gw.report("complete", 1);
  BOOST_TEST(contains(gw.add("w2", 1), "stream"));
}

BOOST_AUTO_TEST_CASE(no_role_takes_the_sessions_of_brokers_or_operators) {
  CoreRig rig({.max_sessions = 2});
  for (const char* role : {"gateway", "operator", "broker"}) {
    rig.join(role, "first");
    rig.join(role, "second");
    BOOST_TEST(contains(rig.refusal_of_hello(role, "third"), "--max-sessions"));
  }
}

BOOST_AUTO_TEST_CASE(the_newest_jobs_of_the_heaviest_queue_go_back) {
  CoreRig rig({.job_memory_bytes = 55'000});
  Peer& b = rig.broker();
  b.offer({1, 2, 3, 4, 5, 6}, payload(10'000) + R"(,"job_type":"nobody")");
  BOOST_TEST(b.news() == "6:full");
  b.offer({11, 12, 13}, payload(10'000));
  BOOST_TEST(b.news().starts_with("5:full 4:full"));
  BOOST_TEST(contains(b.send("find_job", R"("key":12)"), "waiting"));
}

BOOST_AUTO_TEST_CASE(waiting_jobs_go_back_before_any_result_is_dropped) {
  CoreRig rig({.reclaim_window = 0s, .job_memory_bytes = 25'000});
  Peer& gw = rig.gateway();
  gw.add("w1", 2);
  rig.broker().offer({1, 2});
  Peer& successor = rig.broker();
  gw.report("complete", 1, payload(10'000));
  gw.report("complete", 2, payload(10'000));
  successor.offer({3}, payload(10'000) + R"(,"job_type":"nobody")");
  successor.offer({1, 2}, R"("again":true)");
  BOOST_TEST(successor.news() == "3:full 1:completed 2:completed");
}

BOOST_AUTO_TEST_CASE(results_give_way_to_a_job_that_can_run_only_beyond_half_the_memory) {
  CoreRig rig({.reclaim_window = 0s, .job_memory_bytes = 25'000});
  Peer& gw = rig.gateway();
  gw.add("w1", 3);
  rig.broker().offer({1, 2});
  Peer& successor = rig.broker();
  gw.report("complete", 1, payload(10'000));
  gw.report("complete", 2, payload(10'000));
  gw.news();
  successor.offer({3, 4}, payload(10'000));
  BOOST_TEST(gw.news() == "3");
  successor.offer({2}, R"("again":true)");
  BOOST_TEST(successor.news() == "4:full 2:completed");
}

BOOST_AUTO_TEST_CASE(tombstones_have_a_limit_of_their_own) {
  CoreRig rig({.reclaim_window = 0s, .job_memory_bytes = mebibyte});
  std::string keys = "0";
  for (int key = 1; key < 10'000; ++key) keys += ',' + std::to_string(key);
  rig.broker().send("cancel", R"("keys":[)" + keys + ']');
  BOOST_TEST(rig.core().memory().tombstones_bytes <= mebibyte);
  BOOST_TEST(rig.core().memory().total_bytes() == 0U);
  Peer& gw = rig.gateway();
  gw.add("w1", 1);
  BOOST_TEST(!gw.reclaim(9'999));
  BOOST_TEST(gw.reclaim(0));
}

BOOST_AUTO_TEST_CASE(last_attempts_run_one_to_a_gateway_and_block_no_other_job) {
  CoreRig rig({.max_attempts = 2});
  Peer& first = rig.gateway("first");
  Peer& b = rig.broker();
  first.add("w1", 9);
  b.offer({1, 2, 3});
  first.disconnect();
  b.offer({4});

  Peer& second = rig.gateway("second");
  second.add("w1", 9);
  second.add("w2", 9);
  BOOST_TEST(second.news() == "1#2 4");
  BOOST_TEST(contains(b.send("find_job", R"("key":2)"), R"("why":"last_attempt")"));
  second.report("complete", 4);
  second.report("complete", 1);
  BOOST_TEST(second.news() == "2#2");
  second.disconnect();
  BOOST_TEST(b.news() == "4:completed 1:completed 2:attempts_exhausted");
}

BOOST_AUTO_TEST_CASE(events_wait_for_a_paused_broker_until_there_is_no_room) {
  CoreRig rig({.max_job_bytes = 2 * mebibyte, .job_memory_bytes = mebibyte});
  Peer& gw = rig.gateway();
  Peer& b = rig.broker();
  gw.add("w1", 99);
  b.offer({1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  b.reads = false;
  gw.report("complete", 1);
  rig.pass(3s);
  b.reads = true;
  rig.pass(1ms);
  BOOST_TEST(b.news() == "1:completed");

  b.reads = false;
  for (int key = 2; key <= 10; ++key) gw.report("complete", key, payload(1'500'000));
  BOOST_TEST(b.news() == "ended:slow");
  BOOST_TEST(rig.core().memory().total_bytes() <= mebibyte);
}

BOOST_AUTO_TEST_CASE(activations_pause_while_subscribers_pin_the_job_memory) {
  CoreRig rig({.job_memory_bytes = mebibyte});
  Peer& gw = rig.gateway();
  rig.pinned_bytes = mebibyte;
  gw.add("w1", 9);
  Peer& b = rig.broker();
  b.offer({1, 2});
  BOOST_TEST(gw.news() == "");
  BOOST_TEST(contains(b.send("find_job", R"("key":1)"), R"("why":"pushes_backed_up")"));
  rig.pinned_bytes = 0;
  rig.pass(2ms);
  BOOST_TEST(gw.news() == "1 2");
}

BOOST_AUTO_TEST_CASE(types_past_a_thousand_share_one_series) {
  CoreRig rig;
  std::string jobs = R"({"key":0,"job_type":"_other"})";
  for (int key = 1; key <= 1005; ++key)
    jobs += R"(,{"key":)" + std::to_string(key) + R"(,"job_type":"t)" + std::to_string(key) + "\"}";
  rig.broker().send("offer", R"("jobs":[)" + jobs + ']');
  const auto types = rig.core().sample().namespaces.at(0).types;
  BOOST_TEST(types.size() == 1001U);
  BOOST_TEST(std::ranges::find(types, "_other", &core::TypeSample::label)->waiting == 6U);
}

BOOST_AUTO_TEST_CASE(an_idle_type_keeps_its_counters_until_another_needs_the_room) {
  CoreRig rig;
  Peer& gw = rig.gateway();
  Peer& b = rig.broker();
  const auto completed = [&] {
    const auto types = rig.core().sample().namespaces.at(0).types;
    const auto pay = std::ranges::find(types, "pay", &core::TypeSample::label);
    return pay == types.end() ? 0 : pay->counters.completed;
  };
  for (const int key : {1, 2}) {
    gw.add("w1", 1);
    b.offer({key});
    gw.report("complete", key);
    gw.send("remove_workers");
    BOOST_TEST(rig.core().namespaces().at("default").types.empty());
  }
  BOOST_TEST(completed() == 2U);

  std::string jobs = R"({"key":0,"job_type":"t0"})";
  for (int key = 1; key < 999; ++key)
    jobs += R"(,{"key":)" + std::to_string(key) + R"(,"job_type":"t)" + std::to_string(key) + "\"}";
  b.send("offer", R"("jobs":[)" + jobs + ']');
  BOOST_TEST(completed() == 2U);
  b.offer({999}, R"("job_type":"t999")");
  BOOST_TEST(completed() == 0U);
  BOOST_TEST(rig.core().sample().namespaces.at(0).types.size() == 1000U);
  b.send("bye");
  BOOST_TEST(rig.core().sample().namespaces.at(0).types.empty());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
