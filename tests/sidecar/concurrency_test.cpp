#include <fmt/format.h>

#include <numeric>

#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

BOOST_FIXTURE_TEST_SUITE(concurrency_keys, CoreRig)

constexpr const char* key_a = R"("concurrency_key":"a")";

BOOST_AUTO_TEST_CASE(one_job_of_a_key_runs_at_once_and_delays_no_other) {
  Peer& gw = gateway();
  Peer& b = broker();
  gw.add("w1", 9, R"("all_tenants":true)");
  b.offer({1, 2}, key_a);
  b.offer({3}, R"("concurrency_key":"a","tenant":"other")");
  b.offer({4, 5, 6}, R"("concurrency_key":"b","concurrency_limit":2)");
  b.offer({7});
  BOOST_TEST(gw.news() == "1 4 5 7");
  BOOST_TEST(contains(b.find(2), R"("why":"concurrency_limit","concurrency_key":"a")"));
  BOOST_TEST(contains(b.send("status"), R"("blocked":{"concurrency_limit":3})"));
  gw.report("complete", 5);
  gw.report("fail", 1, R"("error":"no")");
  BOOST_TEST(gw.complete_all() == "6 2 3");
}

BOOST_AUTO_TEST_CASE(each_type_has_its_own_keys) {
  Peer& gw = gateway();
  Peer& b = broker();
  b.offer({1}, R"("job_type":"ship","concurrency_key":"a")");
  b.offer({2}, key_a);
  gw.add("w1", 9);
  BOOST_TEST(gw.news() == "2");
}

BOOST_AUTO_TEST_CASE(an_urgent_job_overtakes_those_of_its_key_that_have_not_started) {
  Peer& gw = gateway();
  Peer& b = broker();
  b.offer({1, 2}, key_a);
  b.offer({3}, R"("concurrency_key":"a","priority":1)");
  gw.add("w1", 9);
  BOOST_TEST(gw.complete_all() == "3 1 2");
}

BOOST_AUTO_TEST_CASE(a_released_job_keeps_its_place_among_its_keys) {
  Peer& gw = gateway();
  Peer& b = broker();
  gw.add("w1", 9);
  b.offer({1, 2}, key_a);
  for (int releases = 0; releases < 3; ++releases) gw.report("release", 1);
  BOOST_TEST(gw.news() == "1 1#2 1#3");
  pass(100ms);
  BOOST_TEST(gw.complete_all() == "1#4 2");
}

BOOST_AUTO_TEST_CASE(the_latest_offer_sets_the_limit) {
  Peer& gw = gateway();
  Peer& b = broker();
  gw.add("w1", 9);
  b.offer({1, 2}, key_a);
  b.offer({3}, R"("concurrency_key":"a","concurrency_limit":3)");
  BOOST_TEST(gw.news() == "1 2 3");
  b.offer({4}, key_a);
  gw.report("complete", 1);
  gw.report("complete", 2);
  BOOST_TEST(gw.news() == "");
  gw.report("complete", 3);
  BOOST_TEST(gw.news() == "4");
}

BOOST_AUTO_TEST_CASE(a_revoked_lease_counts_until_it_is_reported) {
  Peer& gw = gateway();
  Peer& b = broker();
  gw.add("w1", 9);
  b.offer({1, 2}, key_a);
  b.send("cancel", R"("keys":[1])");
  BOOST_TEST(gw.news() == "1 revoked:1");
  gw.report("release", 1);
  BOOST_TEST(gw.news() == "2");
  pass(61s);
  BOOST_TEST(gw.news() == "revoked:2");
  gw.report("release", 2);
  BOOST_TEST(gw.news() == "2#2");
}

BOOST_AUTO_TEST_CASE(a_held_job_counts_for_as_long_as_its_hold) {
  Peer& gw = gateway();
  Peer& other = gateway("other");
  Peer& b = broker();
  gw.add("w1", 9, R"("reclaim_ms":500)");
  b.offer({1, 2}, key_a);
  other.add("w1", 9);
  gw.disconnect();
  pass(499ms);
  BOOST_TEST(other.news() == "");
  pass(2ms);
  BOOST_TEST(other.complete_all() == "1#2 2");
}

BOOST_AUTO_TEST_CASE(a_lease_counts_without_an_offer) {
  Peer& gw = gateway();
  gw.add("w1", 9);
  BOOST_TEST(gw.reclaim(1, key_a));
  broker().offer({2, 3}, key_a);
  BOOST_TEST(gw.news() == "");
  gw.report("complete", 1);
  BOOST_TEST(gw.news() == "2");
  broker().offer({3}, R"("concurrency_key":"a","again":true)");
  BOOST_TEST(gw.news() == "");
  gw.report("complete", 2);
  BOOST_TEST(gw.news() == "3");
}

BOOST_AUTO_TEST_CASE(after_a_restart_reclaimed_jobs_count_before_new_ones_start) {
  CoreRig rig({.reclaim_window = 1s});
  Peer& early = rig.gateway("early");
  early.add("w1", 9);
  Peer& b = rig.broker(json_field({.instance = 7, .version = 1, .digest = 5}));
  b.offer({2}, R"("concurrency_key":"a","priority":1)");
  b.offer({3});
  b.offer({1}, R"("concurrency_key":"a","again":true)");
  Peer& late = rig.gateway("late");
  late.add("w1", 0);
  BOOST_TEST(late.reclaim(1));
  rig.pass(2s);
  BOOST_TEST(early.news() == "3");
  late.report("complete", 1);
  BOOST_TEST(early.news() == "2");
}

BOOST_AUTO_TEST_CASE(a_broker_without_a_past_does_not_wait_for_a_young_sidecar) {
  CoreRig rig({.reclaim_window = 1s});
  Peer& gw = rig.gateway();
  gw.add("w1", 9);
  rig.broker().offer({1}, key_a);
  BOOST_TEST(gw.news() == "1");
}

BOOST_AUTO_TEST_CASE(a_job_for_a_stream_is_yielded_at_the_limit) {
  Peer& gw = gateway();
  Peer& b = broker();
  const std::string stream = Variables::from_json(gw.add("w1", 9))["stream"].to_json();
  b.offer({1, 2}, R"("concurrency_key":"a","stream":)" + stream);
  BOOST_TEST(gw.news() == "1");
  BOOST_TEST(b.news() == "2:yielded");
}

struct ShortOfMemory : CoreRig {
  ShortOfMemory() : CoreRig({.reclaim_window = 0ms, .job_memory_bytes = 30 * kibibyte}) { gw.add("w1", 9); }

  /// Two of these fit.
  static std::string large(const std::string& key = "a") {
    return fmt::format(R"("concurrency_key":"{}","variables":{{"x":"{}"}})", key, std::string(11'000, 'x'));
  }

  Peer& gw = gateway();
  Peer& b = broker();
};

BOOST_FIXTURE_TEST_CASE(a_job_that_is_returned_as_full_is_not_overtaken, ShortOfMemory) {
  b.offer({1, 2, 3}, large());
  BOOST_TEST(b.news() == "3:full");
  BOOST_TEST(gw.complete_all() == "1 2");
  b.offer({4}, large());
  BOOST_TEST(gw.news() == "");
  b.offer({3}, large());
  BOOST_TEST(gw.complete_all() == "3 4");
}

BOOST_FIXTURE_TEST_CASE(a_kept_place_ends_with_a_cancel_or_the_session, ShortOfMemory) {
  b.offer({1, 2, 3, 4}, large());
  gw.complete_all();
  b.offer({5}, large());
  b.send("cancel", R"("keys":[3,4])");
  BOOST_TEST(gw.news() == "5");
  b.offer({6, 7}, large());
  gw.report("complete", 5);
  BOOST_TEST(gw.complete_all() == "6");
  broker().offer({8}, large());
  BOOST_TEST(gw.news() == "8");
}

BOOST_FIXTURE_TEST_CASE(order_holds_when_more_are_returned_than_places_can_be_kept, ShortOfMemory) {
  std::vector<int> keys(2000);
  std::iota(keys.begin(), keys.end(), 1);
  b.offer(keys, key_a);
  BOOST_TEST(core().memory().tombstones_bytes < mebibyte * 6 / 10);
  gw.complete_all();
  b.news();
  b.offer({2001}, key_a);
  BOOST_TEST(b.news() == "2001:full");
}

BOOST_FIXTURE_TEST_CASE(a_blocked_job_gives_way_to_another_keys, ShortOfMemory) {
  b.offer({1, 2}, large());
  b.offer({3}, large("b"));
  BOOST_TEST(b.news() == "2:full");
  BOOST_TEST(gw.news() == "1 3");
}

BOOST_AUTO_TEST_CASE(a_limit_needs_a_key_and_is_at_least_one) {
  Peer& b = broker();
  const auto offer = [&](const char* fields) {
    return b.send("offer", fmt::format(R"("jobs":[{{"key":1,"job_type":"t",{}}}])", fields));
  };
  BOOST_TEST(contains(offer(R"("concurrency_limit":2)"), "concurrency_limit must be given with a concurrency_key"));
  BOOST_TEST(contains(offer(R"("concurrency_key":"a","concurrency_limit":0)"), "invalid: jobs[0]: concurrency_limit"));
  BOOST_TEST(contains(offer(R"("concurrency_key":"")"), "invalid: jobs[0]: concurrency_key"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
