// Readers of a Unix socket that are stuck, slow or idle, on a clock that the test sets.
#include "bus/zmq/stall_watch.hpp"

#include <sys/socket.h>

#include "bus/zmq/descriptor.hpp"
#include "tests/check.hpp"

namespace jobstream::test {

struct WatchedPair {
  static constexpr std::size_t chunk_bytes = 8192;

  WatchedPair() {
    std::array<int, 2> ends{};
    BOOST_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    writer = bus::Descriptor(ends[0]);
    reader = bus::Descriptor(ends[1]);
    watch.add(writer.get());
  }

  /// Returns whether the connection is still open.
  bool fill() {
    while (send(writer.get(), chunk.data(), chunk.size(), MSG_NOSIGNAL) > 0) continue;
    return errno == EAGAIN;
  }
  void pass_a_second() { watch.check(now += std::chrono::seconds(1)); }

  bus::Descriptor writer;
  bus::Descriptor reader;
  bus::StallWatch watch{std::chrono::seconds(5)};
  Instant now;
  std::array<char, chunk_bytes> chunk{};
};

BOOST_FIXTURE_TEST_SUITE(stall_watch, WatchedPair)

BOOST_AUTO_TEST_CASE(a_reader_that_takes_nothing_is_cut_off_after_the_patience) {
  for (int second = 0; second <= 5; ++second) {
    BOOST_REQUIRE(fill());
    pass_a_second();
  }
  BOOST_TEST(!fill());
}

BOOST_AUTO_TEST_CASE(a_slow_reader_stays_though_its_buffer_is_full_at_every_look) {
  for (int second = 0; second < 60; ++second) {
    BOOST_REQUIRE(fill());
    pass_a_second();
    BOOST_REQUIRE(recv(reader.get(), chunk.data(), chunk.size(), 0) > 0);
  }
}

BOOST_AUTO_TEST_CASE(an_idle_connection_stays) {
  for (int second = 0; second < 60; ++second) pass_a_second();
  BOOST_TEST(fill());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
