#include <fmt/format.h>

#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"
#include "tests/sim/audit.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

BOOST_FIXTURE_TEST_SUITE(priorities, CoreRig)

BOOST_AUTO_TEST_CASE(higher_ones_go_first_and_equals_in_order_of_offer) {
  Peer& gw = gateway();
  Peer& b = broker();
  b.offer({1, 2});
  b.offer({3}, R"("priority":-2147483648)");
  b.offer({4, 5}, R"("priority":5)");
  b.offer({6}, R"("priority":-1)");
  b.offer({7}, R"("priority":2147483647)");
  BOOST_TEST(contains(b.find(4), R"("priority":5)"));
  gw.add("w1", 1);
  BOOST_TEST(contains(gw.last_message, R"("priority":2147483647)"));
  BOOST_TEST(gw.complete_all() == "7 4 5 1 2 6 3");
}

BOOST_AUTO_TEST_CASE(a_priority_is_a_32_bit_integer) {
  Peer& b = broker();
  for (const char* bad : {"2147483648", "-2147483649", "1.5", "\"high\"", "18446744073709551615"}) {
    BOOST_TEST(contains(b.send("offer", fmt::format(R"("jobs":[{{"key":1,"job_type":"pay","priority":{}}}])", bad)),
                        "priority must be an integer from -2147483648 to 2147483647"));
  }
}

BOOST_AUTO_TEST_CASE(it_holds_through_a_release_and_a_lost_lease) {
  Peer& gw = gateway();
  Peer& b = broker();
  b.offer({1});
  b.offer({2, 3}, R"("priority":1)");
  gw.add("w1", 1);
  gw.report("release", 2);
  BOOST_TEST(gw.news() == "2 3");
  gw.disconnect();
  Peer& next = gateway("next");
  next.add("w1", 1);
  BOOST_TEST(next.complete_all() == "3#2 2#2 1");
}

BOOST_AUTO_TEST_CASE(it_comes_before_the_turns_of_tenants) {
  for (const char* properties : {R"("tenants":["a","b"])", R"("all_tenants":true)"}) {
    CoreRig rig;
    Peer& gw = rig.gateway();
    Peer& b = rig.broker();
    b.offer({1, 2}, R"("tenant":"a")");
    b.offer({3, 4}, R"("tenant":"b")");
    b.offer({5, 6}, R"("tenant":"b","priority":1)");
    gw.add("w1", 1, properties);
    BOOST_TEST(gw.complete_all() == "5 6 1 3 2 4");
  }
}

BOOST_AUTO_TEST_CASE(a_tenant_gains_nothing_from_an_urgent_job_that_cannot_go) {
  Peer& gw = gateway();
  Peer& b = broker();
  gw.add("w1", 1, R"("all_tenants":true)");
  b.offer({1}, R"("tenant":"a","priority":9)");
  for (int releases = 0; releases < 2; ++releases) gw.report("release", 1);
  b.offer({2, 3}, R"("tenant":"a")");
  b.offer({4, 5}, R"("tenant":"b","priority":1)");
  gw.report("release", 1);
  // The job's pause is over, and its stream still rests.
  pass(15ms);
  gw.report("complete", 4);
  BOOST_TEST(gw.news() == "1 1#2 1#3 4 5");
}

BOOST_AUTO_TEST_CASE(a_peek_lists_the_most_urgent_first) {
  Peer& gw = gateway();
  Peer& b = broker();
  gw.add("w1", 0, R"("all_tenants":true)");
  b.offer({1, 2});
  pass(7ms);
  BOOST_TEST(gw.send("peek", R"("count":1)") == R"({"waiting_ms":[6]})");
  b.offer({3}, R"("tenant":"a","priority":4)");
  BOOST_TEST(gw.send("peek", R"("count":2)") == R"({"waiting_ms":[0,6],"priorities":[4,0]})");
  gw.send("pull", R"("count":2)");
  BOOST_TEST(gw.news() == "3 1");
}

BOOST_AUTO_TEST_CASE(the_oldest_waiting_job_may_be_of_any_priority) {
  Peer& b = broker();
  pass(1ms);
  b.offer({1}, R"("priority":-1)");
  pass(50ms);
  b.offer({2}, R"("priority":1)");
  b.offer({3});
  BOOST_TEST(contains(b.send("status"), R"("oldest_waiting_ms":50)"));
}

/// Three of these fit into a memory of 40 KiB, and a fourth does not.
std::string large_job(const std::string& fields) {
  return fmt::format(R"("variables":{{"x":"{}"}},{})", std::string(11'000, 'x'), fields);
}

BOOST_AUTO_TEST_CASE(a_full_memory_sheds_the_least_urgent_of_any_type) {
  CoreRig rig({.reclaim_window = 0ms, .job_memory_bytes = 40 * kibibyte});
  Peer& b = rig.broker();
  b.offer({1}, large_job(R"("priority":1)"));
  b.offer({2}, large_job(R"("job_type":"ship")"));
  b.offer({3, 4}, large_job(R"("priority":2)"));
  BOOST_TEST(b.news() == "2:full");
  b.offer({5}, large_job(R"("priority":2)"));
  b.offer({6}, large_job(R"("priority":2)"));
  BOOST_TEST(b.news() == "1:full 6:full");
}

BOOST_AUTO_TEST_CASE(an_urgent_backlog_that_cannot_move_does_not_stop_other_work) {
  CoreRig rig({.reclaim_window = 0ms, .job_memory_bytes = 62 * kibibyte});
  Peer& gw = rig.gateway();
  Peer& b = rig.broker();
  gw.add("w1", 1);
  b.offer({1, 2, 3, 4, 5}, large_job(R"("job_type":"unserved","priority":9)"));
  b.offer({6, 7}, large_job(R"("priority":0)"));
  BOOST_TEST(b.news() == "5:full 4:full");
  BOOST_TEST(gw.complete_all() == "6 7");
}

BOOST_AUTO_TEST_CASE(a_job_that_could_start_gives_way_last_unless_it_can_never_fit) {
  CoreRig rig({.reclaim_window = 0ms, .job_memory_bytes = 30 * kibibyte});
  Peer& gw = rig.gateway();
  Peer& b = rig.broker();
  gw.add("w1", 9);
  for (int key = 1; key <= 40; ++key) b.offer({key}, fmt::format(R"("job_type":"unserved","tenant":"{}")", key));
  b.news();
  b.offer({100}, fmt::format(R"("variables":{{"x":"{}"}})", std::string(40'000, 'x')));
  BOOST_TEST(b.news() == "100:full");
  b.offer({101}, fmt::format(R"("variables":{{"x":"{}"}})", std::string(1000, 'x')));
  BOOST_TEST(gw.news() == "101");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(all_tenants, CoreRig)

BOOST_AUTO_TEST_CASE(tenants_take_turns_and_leave_nothing_behind) {
  Peer& gw = gateway();
  Peer& b = broker();
  b.offer({1, 2, 3}, R"("tenant":"a")");
  b.offer({4});
  b.offer({5, 6}, R"("tenant":"b")");
  gw.add("w1", 1, R"("all_tenants":true)");
  BOOST_TEST(gw.complete_all() == "1 4 5 2 6 3");
  BOOST_TEST(contains(b.send("find_workers", R"("job_type":"pay","tenant":"new")"), R"("all_tenants":true)"));
  BOOST_TEST(core().namespaces().at("default").queues.size() == 1);
  gw.send("bye");
  b.send("bye");
  sim::audit_empty(core());
}

BOOST_AUTO_TEST_CASE(each_job_is_pushed_with_its_own_tenant) {
  Peer& gw = gateway();
  gw.add("w1", 9, R"("all_tenants":true)");
  broker().send("offer", R"("jobs":[{"key":1,"job_type":"pay","tenant":"a"},{"key":2,"job_type":"pay","tenant":"b"}])");
  const Variables push = Variables::from_json(gw.last_message);
  BOOST_TEST(push["groups"].items().at(0)["tenant"].as<std::string>() == "a");
  BOOST_TEST(push["groups"].items().at(1)["tenant"].as<std::string>() == "b");
}

BOOST_AUTO_TEST_CASE(such_a_worker_takes_turns_with_a_tenants_own) {
  Peer& own = gateway("own");
  Peer& shared = gateway("shared");
  own.add("w1", 9);
  shared.add("w1", 9, R"("all_tenants":true)");
  broker().offer({1, 2, 3, 4});
  BOOST_TEST(own.news() == "1 3");
  BOOST_TEST(shared.news() == "2 4");
}

BOOST_AUTO_TEST_CASE(its_lease_is_taken_over_by_an_offer_of_any_tenant) {
  Peer& gw = gateway();
  gw.add("w1", 1, R"("all_tenants":true)");
  BOOST_TEST(gw.reclaim(1));
  Peer& b = broker();
  b.offer({1, 2}, R"("tenant":"a","again":true)");
  BOOST_TEST(contains(b.find(2), "workers_busy"));
  gw.report("complete", 1);
  BOOST_TEST(b.news() == "1:completed");
  BOOST_TEST(
      contains(gw.add("w2", 1, R"("all_tenants":true,"tenants":["a"])"), "tenants must be empty with all_tenants"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
