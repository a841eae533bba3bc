// Each session's numbered messages that are not on the wire yet.
#pragma once

#include <list>
#include <tuple>

#include "codec/messages/events.hpp"
#include "codec/messages/push.hpp"
#include "sidecar/core/profile.hpp"

namespace jobstream::core {

struct PushChannel {
  /// Stream, tenant index, broker session and deadline: jobs in a row that agree on these share a group.
  using GroupId = std::tuple<std::uint64_t, std::uint16_t, std::uint64_t, std::uint64_t>;

  [[nodiscard]] std::uint64_t last_seq() const { return sent_seq + whole.size() + (growing ? 1 : 0); }

  std::list<codec::Buffer> whole;
  std::optional<codec::PushWriter> growing;
  GroupId group;
  std::uint64_t sent_seq = 0;
  /// The gateway has reported a lease from this message, so it has read all up to it.
  std::uint64_t read_seq = 0;
  std::size_t expected_bytes = 0;
};

/// The worker behind a result, which decides what later offer the result may answer.
struct Provenance {
  ProfileRef profile;
  std::uint32_t attempt = 0;
  std::uint16_t tenant_index = 0;

  [[nodiscard]] const std::string& tenant() const { return profile->properties.tenants[tenant_index]; }
};

struct EventBatch {
  [[nodiscard]] std::size_t cost_bytes() const { return writer.message().size() + results.size() * sizeof(Provenance); }

  codec::EventsWriter writer;
  /// One for each `completed` or `failed` event, in order, in case the session ends and they must be kept.
  std::vector<Provenance> results{};
};

struct EventChannel {
  std::list<EventBatch> batches;
  std::uint64_t sent_seq = 0;
  std::size_t cost_bytes = 0;
  std::size_t expected_bytes = 0;
};

}  // namespace jobstream::core
