#pragma once

#include <optional>

#include "codec/base/units.hpp"

namespace jobstream::bus {

/// How long ago a TCP connection last received a byte. libzmq tells only of whole messages, so without this a peer
/// that is in the middle of a long one looks dead. Any other descriptor has no answer.
std::optional<Millis> tcp_silence(int fd);

}  // namespace jobstream::bus
