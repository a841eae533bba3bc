#pragma once

#include <functional>
#include <vector>

#include "codec/base/units.hpp"
#include "codec/messages/push.hpp"
#include "jobstream/connection.hpp"

namespace jobstream::bus {

/// What a topic names.
struct TopicParts {
  std::string_view space;
  std::string_view gateway;
  std::string_view epoch;
};

struct TapOptions {
  std::string push_endpoint;
  /// Its keys and on_notice are used.
  Connection connection{};
  /// Empty means every namespace, and every gateway.
  std::string space{};
  std::vector<std::string> gateways{};
  /// How long each attempt to connect may take, instead of the usual few seconds.
  std::optional<Millis> timeout{};
  /// `missed` counts the topic's messages that were lost just before this one. Return false to stop.
  std::function<bool(const TopicParts&, const codec::Push&, std::uint64_t missed)> on_push{};
};

/// Listens to push topics without taking any job, and reconnects as needed. Throws Error if authentication fails.
void tap(const TapOptions& options);

}  // namespace jobstream::bus
