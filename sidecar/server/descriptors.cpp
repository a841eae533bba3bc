#include "sidecar/server/descriptors.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>

#include <atomic>
#include <thread>

#include "bus/zmq/listener.hpp"
#include "sidecar/server/old_peers.hpp"
#include "sidecar/server/silent_connections.hpp"

namespace jobstream::server {
namespace {

/// From the lowest descriptors to the highest. The kernel gives out the lowest free one, so files must come first.
enum class Reserve : std::uint8_t { files, http, ipc, local_tcp };
constexpr int reserve_count = 4;
/// A little more than a sidecar without peers has open.
constexpr int own_descriptors = 32;

constexpr const char* ipc_address = "an ipc socket";
constexpr const char* unknown_address = "an unknown address";

std::atomic<std::uint64_t> refusals = 0;
thread_local bool accepts_http = false;

int reserve_size(int limit) { return std::clamp(limit / 16, 2, 32); }

int start_of(Reserve reserve, int limit) {
  return limit - (reserve_count - static_cast<int>(reserve)) * reserve_size(limit);
}

/// Numeric, or `ipc_address`, or `unknown_address` if the connection has been reset.
std::string peer_host_of(int fd) {
  sockaddr_storage storage{};
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (getpeername(fd, peer, &size) != 0) return unknown_address;
  if (peer->sa_family == AF_UNIX) return ipc_address;
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(peer, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

std::optional<Reserve> reserve_for(int fd) {
  if (accepts_http) return Reserve::http;
  const std::string host = peer_host_of(fd);
  if (host == ipc_address) return Reserve::ipc;
  return bus::is_local_address(host) ? std::optional(Reserve::local_tcp) : std::nullopt;
}

/// Returns the connection under a descriptor that it may keep, if there is one.
bus::Descriptor admit(bus::Descriptor connection) {
  const int limit = bus::descriptor_limit();
  if (connection.get() < start_of(Reserve::files, limit)) return connection;
  const std::optional<Reserve> reserve = reserve_for(connection.get());
  if (!reserve) return bus::Descriptor();
  const int start = start_of(*reserve, limit);
  bus::Descriptor moved(fcntl(connection.get(), F_DUPFD, start));
  if (moved.get() >= start + reserve_size(limit)) moved.reset();
  return moved;
}

/// To its callers, a refused connection is one that the peer gave up.
int accept_within_limit(int listener, sockaddr* address, socklen_t* size, int flags) {
  bus::Descriptor connection(accept(listener, address, size));
  if (connection.get() >= 0) {
    connection = admit(std::move(connection));
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
    // The limit was lowered, or the whole host has run out. The connection stays queued, so the caller would spin.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  } else {
    return -1;
  }
  if (connection.get() < 0) {
    ++refusals;
    errno = ECONNABORTED;
    return -1;
  }
  if ((flags & SOCK_CLOEXEC) != 0) fcntl(connection.get(), F_SETFD, FD_CLOEXEC);
  if ((flags & SOCK_NONBLOCK) != 0) fcntl(connection.get(), F_SETFL, O_NONBLOCK);
  if (!accepts_http) {
    SilentConnections::on_accepted(connection.get());
    watch_greeting(connection.get(), peer_host_of(connection.get()));
  }
  return connection.release();
}

}  // namespace

int gateways_within_limit() { return (start_of(Reserve::files, bus::descriptor_limit()) - own_descriptors) / 2; }

void use_http_reserve() { accepts_http = true; }

std::uint64_t refused_connections() { return refusals; }

}  // namespace jobstream::server

extern "C" int accept4(int listener, sockaddr* address, socklen_t* size, int flags) {
  return jobstream::server::accept_within_limit(listener, address, size, flags);
}
