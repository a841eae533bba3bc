// Keeps the sidecar below its limit of open files. At the limit, libzmq's TCP listener spins and its ipc listener
// aborts, and it has no option to bound its connections. So descriptors.cpp defines the process's accept4(), through
// which both libzmq and libevent accept. The highest descriptors are kept in four equal reserves: for files, HTTP, ipc
// peers and TCP peers on this host. A connection that fits neither below them nor in its own is closed at once.
#pragma once

#include <cstdint>

namespace jobstream::server {

/// Each has two connections.
int gateways_within_limit();
/// The connections that this thread accepts may use the reserve for HTTP.
void use_http_reserve();
std::uint64_t refused_connections();

}  // namespace jobstream::server
