// What spares a sidecar messages and turns when it has many gateways.
#include <fmt/format.h>

#include <numeric>

#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

class FoldingRig : public CoreRig {
 public:
  FoldingRig() {
    gw.add("w1", 8);
    b.offer({1, 2, 3});
    gw.news();
  }

  std::string complete(int id, int key) {
    return gw.send("complete", fmt::format(R"("id":{},"fold":true,"jobs":[{{"lease":{}}}])", id, gw.lease_of(key)));
  }

  Peer& gw = gateway("gw", R"("features":["folding"])");
  Peer& b = broker();
};

BOOST_FIXTURE_TEST_SUITE(folding, FoldingRig)

BOOST_AUTO_TEST_CASE(the_next_push_brings_the_replies_once) {
  BOOST_TEST(complete(7, 1) == "");
  BOOST_TEST(complete(8, 2) == "");
  BOOST_TEST(b.news() == "1:completed 2:completed");
  b.offer({4});
  b.offer({5});
  BOOST_TEST(gw.news() == "folded:7-8 4 5");
}

BOOST_AUTO_TEST_CASE(without_a_job_they_come_within_a_fifth_of_a_heartbeat) {
  complete(7, 1);
  pass(200ms);
  BOOST_TEST(gw.news() == "folded:7-7");
}

BOOST_AUTO_TEST_CASE(a_heartbeat_waits_for_the_usual_keep_alive) {
  BOOST_TEST(gw.send("heartbeat", R"("id":7,"fold":true)") == "");
  pass(900ms);
  BOOST_TEST(gw.news() == "");
  pass(100ms);
  BOOST_TEST(gw.news() == "folded:7-7");
}

BOOST_AUTO_TEST_CASE(the_next_reply_names_them_again_since_it_may_overtake_the_push) {
  complete(7, 1);
  b.offer({4});
  complete(8, 2);
  BOOST_TEST(gw.send("heartbeat", R"("id":9)") == R"({"id":9,"folded":[7,8]})");
  BOOST_TEST(gw.send("heartbeat", R"("id":10)") == R"({"id":10})");
}

BOOST_AUTO_TEST_CASE(a_reply_with_something_to_say_is_sent) {
  complete(7, 1);
  BOOST_TEST(complete(8, 1) == fmt::format(R"({{"id":8,"stale":[{}],"folded":[7,7]}})", gw.lease_of(1)));
  BOOST_TEST(gw.send("complete", R"("id":9,"fold":true)").starts_with("invalid"));
}

BOOST_AUTO_TEST_CASE(a_lost_request_is_never_covered) {
  complete(7, 1);
  BOOST_TEST(complete(9, 2) == R"({"id":9,"stale":[],"folded":[7,7]})");
}

BOOST_AUTO_TEST_CASE(the_last_push_of_a_session_names_them) {
  complete(7, 1);
  join("operator", "op").send("evict", R"("gateway":"gw")");
  BOOST_TEST(gw.news() == "folded:7-7 ended:evicted");
}

BOOST_AUTO_TEST_CASE(only_a_subscribed_gateway_with_the_feature_is_left_without_a_reply) {
  const std::string request = R"("id":7,"fold":true)";
  BOOST_TEST(gateway("plain").send("heartbeat", request) == R"({"id":7})");
  BOOST_TEST(join("gateway", "unsubscribed", R"("features":["folding"])").send("heartbeat", request) == R"({"id":7})");
  Peer& other_broker = join("broker", "other", R"("features":["folding"])");
  BOOST_TEST(!other_broker.welcome().features.folding);
  BOOST_TEST(other_broker.send("heartbeat", request) == R"({"id":7})");
  BOOST_TEST(gw.send("heartbeat", R"("fold":true)") == "{}");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(fleet, CoreRig)

BOOST_AUTO_TEST_CASE(held_pushes_leave_as_one_message_and_workers_still_take_turns) {
  Peer& first = gateway("first");
  Peer& second = gateway("second");
  Peer& b = broker();
  first.add("w1", 8);
  second.add("w1", 8);
  const std::size_t pushes_before = first.push_count;
  holds_pushes = true;
  for (int key = 1; key <= 6; ++key) b.offer({key});
  BOOST_TEST(first.news() + second.news() == "");
  BOOST_TEST(core().push_flow().gateways_with_jobs == 2U);
  holds_pushes = false;
  pass(1ms);
  BOOST_TEST(first.news() == "1 3 5");
  BOOST_TEST(second.news() == "2 4 6");
  BOOST_TEST(first.push_count == pushes_before + 1);
  BOOST_TEST(core().push_flow().gateways_with_jobs == 0U);
}

BOOST_AUTO_TEST_CASE(a_push_is_large_only_for_a_gateway_that_asks_and_while_no_tap_lags) {
  Peer& b = broker();
  int next_key = 0;
  const auto count_pushes_for_300_kib = [&](Peer& gw) {
    std::vector<int> keys(30);
    std::iota(keys.begin(), keys.end(), std::exchange(next_key, next_key + 30));
    gw.add("w1", 100);
    gw.push_count = 0;
    b.offer(keys, R"("variables":{"v":")" + std::string(10 * kibibyte, 'x') + "\"}");
    gw.add("w1", 0);
    return gw.push_count;
  };
  Peer& large = gateway("large", R"("features":["large_pushes"])");
  BOOST_TEST(count_pushes_for_300_kib(gateway("plain")) == 5U);
  BOOST_TEST(count_pushes_for_300_kib(large) == 1U);
  pinned_bytes = core::Limits().job_memory_bytes / 16;
  BOOST_TEST(count_pushes_for_300_kib(large) == 5U);
}

BOOST_AUTO_TEST_CASE(gateways_that_joined_apart_get_their_keep_alives_in_one_turn_and_never_late) {
  Peer& first = gateway("first");
  pass(7ms);
  Peer& second = gateway("second");
  for (int heartbeat = 0; heartbeat < 5; ++heartbeat) {
    first.push_count = second.push_count = 0;
    Millis waited{};
    for (; first.push_count == 0; ++waited) pass(1ms);
    BOOST_TEST(second.push_count == 1U);
    BOOST_CHECK(waited >= 950ms && waited <= 1s);
  }
}

BOOST_AUTO_TEST_CASE(a_fleet_that_keeps_growing_is_sent_few_rosters) {
  const auto add_gateway = [this](int number) -> Peer& {
    return gateway(std::to_string(number), R"("features":["moves"])");
  };
  Peer& first = add_gateway(0);
  for (int number = 1; number < 200; ++number) add_gateway(number);
  pass(100ms);
  first.push_count = 0;
  for (int number = 200; number < 300; ++number) {
    add_gateway(number);
    pass(1ms);
  }
  BOOST_TEST(first.push_count == 2U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
