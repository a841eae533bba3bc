#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace jobstream {

/// A change in a client's connection to one sidecar.
struct Notice {
  enum class Kind : std::uint8_t {
    /// A session is open.
    connected,
    /// There is no session. The client keeps trying, also if it suspects that its server key is wrong.
    disconnected,
    /// The sidecar refused one request, such as a worker's registration, and the session goes on. Or the gateway gave
    /// up results that the sidecar did not take. Or the sidecar is too old for something that the client uses.
    refused,
    /// The sidecar has refused the client, which gives up. Only a gateway that has another sidecar tries again, slowly.
    failed,
    /// The client has left, as it was asked to.
    closed,
  };

  Kind kind = Kind::connected;
  std::string endpoint;
  /// The protocol's error code or reason, or `unreachable`, `authentication_failed`, `doubt`, `results_waiting`,
  /// `results_dropped` or `unsupported`.
  std::string code;
  /// A printable sentence that names the endpoint.
  std::string message;
};

/// Who a client is.
struct Connection {
  /// The member ID. A second client of the same name and role replaces the first. Empty makes up a unique one.
  std::string name{};
  std::string namespace_name = "default";
  /// Asks for another timeout than the sidecar's, for a process with long pauses.
  std::optional<std::chrono::milliseconds> session_timeout{};
  /// For a sidecar with keys: this client's `.key_secret` file, and the sidecar's `.key` file.
  std::string secret_key_file{};
  std::string server_key_file{};
  /// Runs on the thread that is reading the client's sockets, one call at a time, so it must not block or throw.
  /// Without it, trouble is written to stderr.
  std::function<void(const Notice&)> on_notice{};
  /// Another `.key` file that a sidecar may match instead, so that the sidecars' key can be replaced.
  std::string second_server_key_file{};
};

/// The sidecar refused, or cannot be reached. Bad arguments throw std::invalid_argument instead.
class Error : public std::runtime_error {
 public:
  Error(std::string code, const std::string& message) : std::runtime_error(message), code_(std::move(code)) {}
  /// As in Notice, or `closed`.
  [[nodiscard]] const std::string& code() const { return code_; }

 private:
  std::string code_;
};

}  // namespace jobstream
