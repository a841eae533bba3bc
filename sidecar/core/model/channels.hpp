// Each session's numbered messages that are not on the wire yet. The Outbox owns them.
#pragma once

#include <tuple>

#include "codec/messages/events.hpp"
#include "codec/messages/folded.hpp"
#include "codec/messages/push.hpp"
#include "sidecar/core/model/profile.hpp"

namespace jobstream::core {

/// A message to which nothing more is added.
struct Message {
  codec::Buffer body;
  std::size_t cost_bytes = 0;
  /// One for each `completed` or `failed` event, in order, in case the session ends and they must be kept.
  std::vector<Provenance> results{};
};

struct Channel {
  std::vector<Message> sealed;
  std::uint64_t sent_seq = 0;
  /// The room to make for the next message.
  std::size_t expected_bytes = 0;
  /// The transport refused a message at the last try, so the open one goes on growing.
  bool blocked = false;
};

struct PushChannel : Channel {
  /// Stream, queue, broker session and deadline. Jobs in a row that agree on these share a group.
  using GroupId = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t, std::uint64_t>;

  [[nodiscard]] std::uint64_t last_seq() const { return sent_seq + sealed.size() + (open ? 1 : 0); }

  std::optional<codec::PushWriter> open;
  /// Where the open message ends.
  std::size_t limit_bytes = codec::batch_bytes;
  GroupId group;
  /// The gateway has reported a lease from this message, so it has read all up to it.
  std::uint64_t read_seq = 0;
  /// The requests whose `ok` has been folded since the session's last reply, and whether a push has named them all.
  std::optional<codec::Folded> folded;
  bool is_folded_told = false;
};

struct EventChannel : Channel {
  [[nodiscard]] std::size_t open_bytes() const {
    return open ? open->message().size() + open_results.size() * sizeof(Provenance) : 0;
  }

  std::optional<codec::EventsWriter> open;
  std::vector<Provenance> open_results;
  /// Of the sealed messages and the open one.
  std::size_t cost_bytes = 0;
};

}  // namespace jobstream::core
