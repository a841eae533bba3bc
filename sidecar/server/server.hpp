#pragma once

#include <memory>

#include "sidecar/server/options.hpp"

namespace jobstream::server {

/// The sidecar: one event loop that joins the sockets to the core, and an HTTP thread beside it.
class Server {
 public:
  /// Binds every port, or throws.
  explicit Server(const Options& options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  /// Returns when a drain is over: true, unless it has left results undelivered.
  bool run();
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
