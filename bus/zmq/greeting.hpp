// The first bytes on a connection, by which a peer shows its version of ZMTP, ZeroMQ's wire protocol.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace jobstream::bus {

/// A signature, a version and one byte more. libzmq reads no further until it knows the peer's version.
constexpr std::size_t greeting_start_bytes = 12;

enum class Greeting : std::uint8_t { incomplete, zmtp_1, zmtp_2, other };

/// `other` is ZMTP 3, and all that is not ZMTP. The answer is `incomplete` for as long as libzmq would wait for more.
Greeting classify_greeting(std::string_view start);

}  // namespace jobstream::bus
