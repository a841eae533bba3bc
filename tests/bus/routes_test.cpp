// The probes, with an event loop that the test turns by hand.
#include "sidecar/server/routes.hpp"

#include "tests/check.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

BOOST_AUTO_TEST_SUITE(routes)

BOOST_AUTO_TEST_CASE(the_probes_fail_while_the_event_loop_hangs) {
  server::Mailbox mailbox;
  const core::Core core(
      {}, [] { return std::uint64_t{1}; }, Instant(), 0);
  std::atomic<Instant> last_turn_at = std::chrono::steady_clock::now() - 1min;
  const std::atomic<bool> no = false;
  const server::History history(core.clock().now());
  const server::Routes routes{mailbox, core, history, {}, last_turn_at, no, no};
  BOOST_TEST(routes("/healthz").status == 503);
  BOOST_TEST(routes("/readyz").status == 503);

  last_turn_at = std::chrono::steady_clock::now() + 1min;
  BOOST_TEST(routes("/healthz").status == 200);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
