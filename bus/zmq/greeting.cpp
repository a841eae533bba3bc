#include "bus/zmq/greeting.hpp"

#include <algorithm>

namespace jobstream::bus {
namespace {

// ZMTP 1.0 has no greeting. Its first frame is a length, flags and a routing ID, and the length counts the flags. The
// signature of later versions is the start of such a frame with a long length, whose flags are odd.
constexpr char long_length_mark = '\xff';
constexpr std::size_t signature_bytes = 10;

/// libzmq 2.1 sets the unused flags.
bool are_flags_of_routing_id(char flags) { return flags == 0 || flags == 0x7e; }

/// libzmq takes any bytes for ZMTP 1.0, HTTP and TLS too. This takes only a routing ID that is empty or text.
bool is_short_routing_id_frame(std::string_view start) {
  const auto length = static_cast<unsigned char>(start[0]);
  const std::size_t frame_bytes = 1U + length;
  if (length == 0 || start.size() < std::min(frame_bytes, greeting_start_bytes)) return false;
  const bool is_text = std::ranges::all_of(start.substr(2, length - 1U), [](char c) { return c >= ' ' && c <= '~'; });
  const bool next_frame_has_no_length = start.size() > frame_bytes && start[frame_bytes] == 0;
  return are_flags_of_routing_id(start[1]) && is_text && !next_frame_has_no_length;
}

bool is_long_routing_id_frame(std::string_view start) {
  constexpr std::uint64_t longest_length = 256;
  std::uint64_t length = 0;
  for (const char byte : start.substr(1, sizeof length)) length = length << 8U | static_cast<unsigned char>(byte);
  return length >= 1 && length <= longest_length && are_flags_of_routing_id(start[signature_bytes - 1]);
}

}  // namespace

Greeting classify_greeting(std::string_view start) {
  if (start.empty()) return Greeting::incomplete;
  if (start[0] != long_length_mark) return is_short_routing_id_frame(start) ? Greeting::zmtp_1 : Greeting::other;
  if (start.size() < signature_bytes) return Greeting::incomplete;
  const char flags = start[signature_bytes - 1];
  if (flags % 2 == 0) return is_long_routing_id_frame(start) ? Greeting::zmtp_1 : Greeting::other;
  if (start.size() == signature_bytes) return Greeting::incomplete;
  // The revisions 0 and 1 stand for the versions 1.0 and 2.0.
  const char revision = start[signature_bytes];
  if (flags != 0x7f || (revision != 0 && revision != 1)) return Greeting::other;
  if (start.size() < greeting_start_bytes) return Greeting::incomplete;
  return revision == 0 ? Greeting::zmtp_1 : Greeting::zmtp_2;
}

}  // namespace jobstream::bus
