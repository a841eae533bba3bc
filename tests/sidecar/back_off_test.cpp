#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

class BackOffRig : public CoreRig {
 public:
  BackOffRig() {
    sick.add("w1", 1);
    b.offer({1});
  }

  /// Hands job 1 back whenever it comes, and returns how often that was.
  int hand_back_for(Millis time, const std::string& op = "release") {
    int count = 0;
    for (; time > 0ms; time -= 5ms) {
      for (; !sick.news().empty() && count < 1000; ++count) sick.report(op, 1);
      pass(5ms);
    }
    return count;
  }

  Peer& sick = gateway("sick", R"("features":["pulls"])");
  Peer& b = broker();
};

BOOST_FIXTURE_TEST_SUITE(back_off, BackOffRig)

BOOST_AUTO_TEST_CASE(two_releases_are_free_and_the_third_delays_only_that_job) {
  sick.report("release", 1);
  sick.report("release", 1);
  BOOST_TEST(sick.news() == "1 1#2 1#3");
  sick.report("release", 1);
  BOOST_TEST(contains(b.send("find_job", R"("key":1)"), R"("why":"backing_off")"));
  b.offer({2});
  BOOST_TEST(sick.news() == "2");
  sick.report("complete", 2);
  pass(20ms);
  BOOST_TEST(sick.news() == "1#4");
}

BOOST_AUTO_TEST_CASE(a_job_that_is_always_released_comes_once_a_second) {
  hand_back_for(5s);
  BOOST_TEST(hand_back_for(10s) == 10);
  BOOST_TEST(b.news() == "");
}

BOOST_AUTO_TEST_CASE(so_does_one_that_a_worker_with_room_always_declines) {
  hand_back_for(5s, "decline");
  BOOST_TEST(hand_back_for(10s, "decline") == 10);
}

BOOST_AUTO_TEST_CASE(a_healthy_gateway_gets_it_within_the_longest_pause) {
  for (int worker = 2; worker < 50; ++worker) sick.add("w" + std::to_string(worker), 1);
  hand_back_for(5s);
  while (hand_back_for(5ms) == 0) continue;
  Peer& healthy = gateway("healthy");
  healthy.add("w1", 1);
  pass(100ms);
  BOOST_TEST(healthy.news().starts_with("1#"));
}

BOOST_AUTO_TEST_CASE(a_paused_workers_hand_backs_are_never_delayed) {
  for (int round = 0; round < 50; ++round) {
    BOOST_TEST_REQUIRE(sick.news() == "1");
    sick.add("w1", 0);
    sick.report("decline", 1);
    sick.send("pull", R"("count":1)");
  }
}

BOOST_AUTO_TEST_CASE(a_drain_does_not_wait_for_the_pause) {
  for (int round = 0; round < 3; ++round) sick.report("release", 1);
  join("operator", "ops").send("drain");
  BOOST_TEST(b.news() == "1:draining ended:shutdown");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
