#pragma once

#include "bus/zmq/endpoint.hpp"
#include "sidecar/core/model/limits.hpp"

namespace jobstream::server {

struct Options {
  /// Gateways know the sidecar by it when it comes back at another address. Empty makes one of the host's name and
  /// the command socket.
  std::string name{};
  std::vector<bus::Endpoint> listen{bus::Endpoint::parse("tcp://127.0.0.1:5570")};
  bus::Endpoint push = bus::Endpoint::parse("tcp://127.0.0.1:5571");
  /// What gateways are told instead of `push`, behind a proxy or a port mapping.
  std::optional<bus::Endpoint> advertised_push{};
  bus::Endpoint http = bus::Endpoint::parse("127.0.0.1:5572");
  std::vector<std::string> namespaces{std::string(codec::default_namespace)};
  /// Both or neither.
  std::string secret_key_file{};
  std::string authorized_keys_file{};
  core::Limits limits{};
};

/// The same after a restart, and different from that of any other sidecar on the host.
std::string default_name(const std::vector<bus::Endpoint>& listeners);
/// Logs what is allowed, but likely a mistake.
void warn_about(const Options& options);

}  // namespace jobstream::server
