#pragma once

#include <functional>
#include <vector>

#include "codec/base/units.hpp"
#include "jobstream/connection.hpp"

namespace jobstream::bus {

struct TappedMessage {
  /// The push socket that it came from.
  std::string_view endpoint;
  std::string_view topic;
  std::string_view body;
};

struct TapOptions {
  std::vector<std::string> push_endpoints{};
  /// Each is `name:port`, and stands for the push sockets at all of the name's addresses.
  std::vector<std::string> names{};
  /// Its keys and on_notice are used.
  Connection connection{};
  /// What to subscribe to. Never give a gateway's whole topic: a second subscriber would hide its death.
  std::vector<std::string> prefixes{};
  /// How long each attempt to connect may take, instead of the usual few seconds.
  std::optional<Millis> timeout{};
  std::function<void(const TappedMessage&)> on_message{};
};

/// Listens to push sockets without taking any job, and reconnects as needed. The callbacks run on the caller's thread.
/// Throws Error once every sidecar refuses its keys.
[[noreturn]] void tap(const TapOptions& options);

}  // namespace jobstream::bus
