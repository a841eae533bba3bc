#include "sidecar/server/push_gatherer.hpp"

#include "tests/check.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

struct GathererRig {
  void write_to(std::size_t gateways) { BOOST_REQUIRE(!gatherer.should_hold({now, {gateways, gateways}, true})); }

  /// Takes turns until the pushes may go, and returns how long that took. The last write takes `write_time`.
  std::chrono::microseconds wait(Instant::duration write_time, Instant::duration answers_until) {
    const Instant started_at = now;
    const auto elapsed = [&] { return std::chrono::duration_cast<std::chrono::microseconds>(now - started_at); };
    do {
      now += gatherer.pause();
    } while (gatherer.should_hold({now, {1, 1, elapsed() <= answers_until}, elapsed() >= write_time}));
    return elapsed();
  }

  server::PushGatherer gatherer;
  Instant now;
};

BOOST_FIXTURE_TEST_SUITE(push_gatherer, GathererRig)

BOOST_AUTO_TEST_CASE(a_write_to_a_few_gateways_delays_nothing) {
  write_to(7);
  BOOST_TEST(wait(1h, 1h).count() == 0);
}

BOOST_AUTO_TEST_CASE(a_sidecar_that_keeps_up_waits_for_one_pause) {
  write_to(100);
  BOOST_TEST(wait(100us, 0us).count() == 400);
  BOOST_TEST(wait(1h, 1h).count() == 0);
}

BOOST_AUTO_TEST_CASE(it_waits_until_the_answers_stop) {
  write_to(100);
  BOOST_TEST(wait(2ms, 2400us).count() == 2800);
}

BOOST_AUTO_TEST_CASE(answers_at_most_double_the_time_of_the_write) {
  write_to(100);
  BOOST_TEST(wait(2ms, 1h).count() == 4000);
}

BOOST_AUTO_TEST_CASE(a_write_that_never_ends_delays_the_next_within_bounds) {
  write_to(100);
  BOOST_TEST(wait(1h, 0us).count() == 10'000);
  write_to(4000);
  BOOST_TEST(wait(1h, 0us).count() == 100'000);
}

BOOST_AUTO_TEST_CASE(after_keep_alives_it_reads_in_batches_and_holds_no_job) {
  BOOST_TEST(!gatherer.should_hold({now, {100, 0}, true}));
  BOOST_TEST(!gatherer.should_hold({now + 400us, {1, 1, true}, false}));
  BOOST_CHECK(gatherer.pause() == 400us);
  BOOST_TEST(!gatherer.should_hold({now + 800us, {}, true}));
  BOOST_CHECK(gatherer.pause() == 0us);
}

BOOST_AUTO_TEST_CASE(an_answer_counts_though_the_turn_that_read_it_was_not_the_last) {
  write_to(100);
  BOOST_TEST(gatherer.should_hold({now + 1ms, {1, 1, true}, true, false}));
  BOOST_TEST(gatherer.should_hold({now + 1100us, {1, 1, false}, true, true}));
  BOOST_TEST(!gatherer.should_hold({now + 1500us, {1, 1, false}, true, true}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
