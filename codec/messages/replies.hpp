// Any message from the command socket to a client: a reply, or a broker's events.
#pragma once

#include <variant>
#include <vector>

#include "codec/messages/cancel_job.hpp"
#include "codec/messages/events.hpp"
#include "codec/messages/evict.hpp"
#include "codec/messages/find_job.hpp"
#include "codec/messages/find_workers.hpp"
#include "codec/messages/folded.hpp"
#include "codec/messages/hello.hpp"
#include "codec/messages/pull.hpp"
#include "codec/messages/reclaim.hpp"
#include "codec/messages/reports.hpp"
#include "codec/messages/status.hpp"
#include "codec/messages/workers.hpp"

namespace jobstream::codec {

using Result = std::variant<std::monostate, Welcome, Added, Removed, Evicted, Reported, Reclaimed, Peeked, Pulled,
                            std::vector<StreamView>, FoundJobs, Controlled, Cancelled>;

/// Whether its `ok` would say nothing more.
bool is_bare(const Result& result);
Buffer write_ok(std::optional<std::uint64_t> id, const Result& result);
Buffer write_error(std::optional<std::uint64_t> id, const Refusal& refusal);

/// A reply or an `events` message.
struct Incoming {
  enum class Kind : std::uint8_t { ok, error, events, unknown };

  Kind kind = Kind::unknown;
  /// The whole message, for the fields of an `ok`.
  Value body{empty_map};
  std::optional<std::uint64_t> id{};
  std::string_view code{};
  std::string_view message{};
  std::string_view epoch{};
  std::uint64_t seq = 0;
  std::string_view ended{};
  std::optional<Roster> roster{};
  std::optional<Folded> folded{};
  std::vector<Event> events{};
  /// Of an `events` message, or of the reply to `control`.
  std::vector<Control> controls{};
};

/// Refills `incoming`, to reuse its vector. Throws a Refusal.
void read_incoming(std::string_view body, Incoming& incoming);

}  // namespace jobstream::codec
