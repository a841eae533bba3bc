#pragma once

#include "jobstream/connection.hpp"

namespace jobstream::bus {

/// Moves on_notice out of the connection. Without one, it returns a callback that writes trouble to stderr. That never
/// waits: a line for which stderr has no room is dropped, and a later one says how many were.
std::function<void(const Notice&)> take_notice_callback(Connection& connection);

}  // namespace jobstream::bus
