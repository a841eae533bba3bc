// What a client keeps of the messages that it has read.
#include "bus/zmq/recent_messages.hpp"

#include <boost/test/unit_test.hpp>
#include <string>

using namespace jobstream;

namespace {

/// Reads `count` messages of one size, and says how many of them are still allocated afterwards.
std::size_t count_kept_messages(std::size_t count, std::size_t message_bytes) {
  std::string content(message_bytes, 'x');
  std::size_t freed = 0;
  const auto note_freed = [](void* /*content*/, void* counter) { ++*static_cast<std::size_t*>(counter); };
  bus::RecentMessages recent;
  for (std::size_t i = 0; i < count; ++i) {
    zmq::message_t message(content.data(), content.size(), note_freed, &freed);
    recent.keep(message);
  }
  return count - freed;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(recent_messages)

BOOST_AUTO_TEST_CASE(a_client_keeps_at_most_32_messages_of_8_to_128_kibibytes) {
  const std::size_t most = pools_are_on ? 32 : 0;
  BOOST_TEST(count_kept_messages(100, 8 * kibibyte) == most);
  BOOST_TEST(count_kept_messages(100, 128 * kibibyte) == most);
  BOOST_TEST(count_kept_messages(100, 8 * kibibyte - 1) == 0U);
  BOOST_TEST(count_kept_messages(100, 128 * kibibyte + 1) == 0U);
}

BOOST_AUTO_TEST_SUITE_END()
