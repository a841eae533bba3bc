#include "sidecar/server/silent_connections.hpp"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>

#include <atomic>

namespace jobstream::server {
namespace {

/// libzmq gives up on a handshake after 30 s.
constexpr std::chrono::seconds longest_handshake{35};

std::atomic<SilentConnections*> instance = nullptr;

bool is_tcp(int fd) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  return getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 && protocol == IPPROTO_TCP;
}

bool is_silent(const bus::Descriptor& connection) {
  tcp_info info{};
  socklen_t size = sizeof info;
  return getsockopt(connection.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0 || info.tcpi_data_segs_in == 0;
}

}  // namespace

SilentConnections::SilentConnections() { instance = this; }
SilentConnections::~SilentConnections() { instance = nullptr; }

void SilentConnections::on_accepted(int fd) {
  SilentConnections* self = instance;
  if (self == nullptr) return;
  bus::Descriptor copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (copy.get() >= bus::descriptor_limit() / 2 || !is_tcp(fd)) copy.reset();
  const std::lock_guard lock(self->mutex_);
  self->connections_.emplace(fd, Connection{std::move(copy), std::chrono::steady_clock::now()});
}

bool SilentConnections::on_closed(int fd) {
  const std::lock_guard lock(mutex_);
  const auto [oldest, end] = connections_.equal_range(fd);
  return oldest != end && is_silent(connections_.extract(oldest).mapped().copy);
}

void SilentConnections::sweep(Instant now) {
  const std::lock_guard lock(mutex_);
  std::erase_if(connections_, [now](const auto& entry) {
    return !is_silent(entry.second.copy) || now - entry.second.accepted_at > longest_handshake;
  });
}

}  // namespace jobstream::server
