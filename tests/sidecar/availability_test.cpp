#include "sidecar/runner/http/availability.hpp"

#include "tests/check.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

struct AvailabilityRig {
  /// Goes on to the end of the pause, and returns its length.
  Millis wait_out() {
    const Instant start = std::exchange(now, service.next_due(now));
    return std::chrono::duration_cast<Millis>(now - start);
  }

  Instant now;
  std::vector<std::string> remarks;
  runner::Availability service{"s", [this](std::string_view remark) { remarks.emplace_back(remark); }, 1};
};

BOOST_FIXTURE_TEST_SUITE(availability, AvailabilityRig)

BOOST_AUTO_TEST_CASE(a_service_that_is_down_is_probed_each_second_and_each_cause_is_said_once) {
  for (int probe = 0; probe < 40; ++probe) {
    BOOST_TEST((service.needs_probe(now) && !service.takes_jobs(now)));
    service.on_unreachable(probe / 20, "cause", now);
    BOOST_TEST(!service.needs_probe(now));
    const Millis pause = wait_out();
    BOOST_CHECK(pause <= 1s && pause >= (probe < 4 ? 50ms : 500ms));
  }
  service.on_reachable();
  BOOST_TEST(service.takes_jobs(now));
  BOOST_TEST(remarks.size() == 3U);
}

BOOST_AUTO_TEST_CASE(a_back_off_doubles_once_for_each_round_and_starts_anew_after_an_answer) {
  service.on_reachable();
  for (const Millis longest : {100ms, 200ms, 400ms, 800ms, 1600ms, 3200ms, 5000ms, 5000ms}) {
    for (int request = 0; request < 16; ++request) service.on_busy(503, 0s, now);
    BOOST_TEST(!service.takes_jobs(now));
    const Millis pause = wait_out();
    BOOST_CHECK(pause >= longest / 2 && pause <= longest && service.takes_jobs(now));
  }
  service.on_answered();
  service.on_busy(503, 0s, now);
  BOOST_CHECK(wait_out() <= 100ms);
}

BOOST_AUTO_TEST_CASE(the_latest_retry_after_holds_up_to_an_hour_whatever_else_happens) {
  service.on_busy(429, 30s, now);
  service.on_busy(429, 2s, now);
  service.on_answered();
  service.on_broken(now);
  service.on_reachable();
  BOOST_CHECK(wait_out() == 30s);
  service.on_busy(429, std::chrono::seconds::max(), now);
  BOOST_CHECK(wait_out() == 1h);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
