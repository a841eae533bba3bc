#pragma once

#include <memory>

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

/// The sidecar: one event loop that joins the sockets to the core, and an HTTP thread beside it.
class Server {
 public:
  /// Binds every port, or throws.
  explicit Server(const Options& options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  /// Returns when a drain is over.
  void run();
  /// Any thread may call it.
  void drain();

  /// As bound, which matters with port 0.
  [[nodiscard]] std::string command_endpoint() const;
  [[nodiscard]] std::string push_endpoint() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace jobstream::server
