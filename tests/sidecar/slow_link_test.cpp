#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

class SlowLinkRig : public CoreRig {
 public:
  SlowLinkRig() {
    gw.add("w1", 1);
    b.offer({1});
    gw.news();
    gw.heartbeats = false;
  }

  void receive_bytes_for(Millis time) {
    gw.receive_bytes_for(time);
    pass(time);
  }

  Peer& gw = gateway();
  Peer& b = broker();
};

BOOST_FIXTURE_TEST_SUITE(slow_link, SlowLinkRig)

BOOST_AUTO_TEST_CASE(a_long_request_outlasts_the_session_timeout_and_the_lease) {
  receive_bytes_for(90s);
  BOOST_TEST(gw.report("complete", 1));
  BOOST_TEST(b.news() == "1:completed");
}

BOOST_AUTO_TEST_CASE(a_peer_that_dies_within_a_request_times_out_after_its_last_byte) {
  receive_bytes_for(8s);
  pass(4999ms);
  BOOST_TEST(gw.news() == "");
  pass(1ms);
  BOOST_TEST(gw.news() == "ended:heartbeats_missed");
}

BOOST_AUTO_TEST_CASE(short_requests_on_its_connection_keep_no_other_session_alive) {
  constexpr Millis keep_alive_period = 980ms;
  for (int period = 0; period < 5; ++period) {
    // The sidecar's timer runs between a request's arrival and its reading.
    gw.receive_bytes_for(keep_alive_period - 1ms);
    pass(keep_alive_period);
    gw.send("hello", R"("version":1,"role":"operator","name":"neighbour")");
  }
  pass(1s);
  BOOST_TEST(gw.news() == "ended:heartbeats_missed");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
