#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace jobstream::bus {

/// The resolver is sure that a name has no address.
class NoSuchName : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A TCP address or a Unix socket's path.
struct Endpoint {
  /// Reads `tcp://host:port`, `host:port`, `[v6]:port` or `ipc://path`. Throws std::invalid_argument.
  static Endpoint parse(std::string_view text);
  /// Also refuses port 0, which only a listener can use.
  static Endpoint parse_remote(std::string_view text);
  /// Also refuses a path: it reads a name to discover sidecars by.
  static Endpoint parse_name(std::string_view text);

  [[nodiscard]] bool is_ipc() const { return !path.empty(); }
  [[nodiscard]] bool is_ipv6() const { return host.find(':') != std::string::npos; }
  [[nodiscard]] bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
  [[nodiscard]] bool is_loopback() const { return is_ipc() || host.starts_with("127.") || host == "::1"; }
  /// Whether `host` is a name rather than an address.
  [[nodiscard]] bool needs_lookup() const;
  /// The endpoint's addresses, IPv4 first. It may block for long, and throws NoSuchName or std::runtime_error.
  [[nodiscard]] std::vector<Endpoint> look_up() const;

  [[nodiscard]] std::string host_and_port() const;
  /// In the form that ZeroMQ takes.
  [[nodiscard]] std::string to_string() const { return is_ipc() ? "ipc://" + path : "tcp://" + host_and_port(); }

  std::string host{};
  std::uint16_t port = 0;
  std::string path{};
  /// The host was written `*`. It reads as 0.0.0.0, but a listener takes IPv6 too.
  bool is_dual_stack = false;
};

}  // namespace jobstream::bus
