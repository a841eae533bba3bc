// Notices the peers that speak a ZMTP older than 3. libzmq drops them, and reports that as it does the end of any
// connection, with no failed handshake. Only their first bytes tell them from a stray HTTP request, and libzmq consumes
// those. So old_peers.cpp defines the process's recv(), and looks at what it returns at the start of a connection.
#pragma once

#include <cstdint>
#include <string>

namespace jobstream::server {

/// Of the whole process, since its start.
struct OldPeers {
  std::uint64_t connections = 0;
  /// These describe the latest one.
  std::string address;
  std::string zmtp_version;
};

/// For a new connection, on the thread that will read from it.
void watch_greeting(int fd, std::string address);
OldPeers old_peers();

}  // namespace jobstream::server
