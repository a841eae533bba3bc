#pragma once

#include <memory>

#include "bus/zmq/socket.hpp"

namespace jobstream::bus {

/// A started libzmq context for one more client. A process has one for each core at most, since each has two threads.
/// Throws std::system_error unless there are descriptors enough for the client and a connection.
std::shared_ptr<zmq::context_t> share_client_context();

}  // namespace jobstream::bus
