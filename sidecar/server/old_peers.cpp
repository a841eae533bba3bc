#include "sidecar/server/old_peers.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "bus/zmq/greeting.hpp"

namespace jobstream::server {
namespace {

struct NewConnection {
  std::string address;
  std::string first_bytes;
};

/// By descriptor. One that closes before its version is known stays until the descriptor is accepted again.
thread_local std::map<int, NewConnection> new_connections;

std::mutex old_peers_mutex;
OldPeers the_old_peers;

void note_first_bytes(int fd, std::string_view bytes) {
  const auto found = new_connections.find(fd);
  if (found == new_connections.end()) return;
  NewConnection& connection = found->second;
  const bus::Greeting greeting = bus::classify_greeting(connection.first_bytes += bytes);
  if (greeting == bus::Greeting::incomplete) return;
  if (greeting != bus::Greeting::other) {
    const std::lock_guard lock(old_peers_mutex);
    ++the_old_peers.connections;
    the_old_peers.address = std::move(connection.address);
    the_old_peers.zmtp_version = greeting == bus::Greeting::zmtp_1 ? "1.0" : "2.0";
  }
  new_connections.erase(found);
}

}  // namespace

void watch_greeting(int fd, std::string address) { new_connections[fd] = {std::move(address), ""}; }

OldPeers old_peers() {
  const std::lock_guard lock(old_peers_mutex);
  return the_old_peers;
}

}  // namespace jobstream::server

extern "C" ssize_t recv(int fd, void* buffer, std::size_t size, int flags) {
  // Not recvfrom(): ThreadSanitizer would take this for our own write to libzmq's buffer, whose locks it cannot see.
  const ssize_t received = syscall(SYS_recvfrom, fd, buffer, size, flags, nullptr, nullptr);
  // libzmq reads messages by the kilobyte, so they pay only for this comparison.
  if (size <= jobstream::bus::greeting_start_bytes && received > 0)
    jobstream::server::note_first_bytes(fd, {static_cast<const char*>(buffer), static_cast<std::size_t>(received)});
  return received;
}
