// `add_worker`, `remove_worker` and `remove_workers`, and their replies.
#pragma once

#include <string>

#include "codec/messages/properties.hpp"
#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

/// A job type with properties in their normal form: sets sorted, and the default tenant spelt out.
struct Registration {
  std::string job_type;
  Properties properties;

  friend bool operator==(const Registration&, const Registration&) = default;
};

struct AddWorker {
  std::optional<std::string_view> gateway{};
  Registration registration{};
  std::uint32_t capacity = default_capacity;
  /// A job is held for as long as it had run, and `reclaim_ms` is only the least.
  bool reclaim_grows = false;
};

RequestDraft draft_add_worker(const Registration& registration, std::uint32_t capacity, bool reclaim_grows = false);
AddWorker read_add_worker(RequestReader& request);

/// How long a job is held when its gateway's session breaks. A wait never costs much more than the work at stake.
inline Millis hold_for(const Properties& properties, bool reclaim_grows, Millis ran, Millis session_timeout) {
  return reclaim_grows ? std::max(properties.reclaim, std::min(ran, 2 * session_timeout)) : properties.reclaim;
}

struct Added {
  std::uint64_t stream = 0;
};

void write_result(ReplyWriter& reply, const Added& added);

/// The arguments of `remove_worker` or `remove_workers`.
struct RemoveWorker {
  std::optional<std::string_view> gateway;
  std::optional<Registration> stream;
};

RemoveWorker read_remove_worker(RequestReader& request);
RemoveWorker read_remove_workers(RequestReader& request);

struct Removed {
  std::uint64_t workers = 0;
  std::uint64_t seq = 0;
};

void write_result(ReplyWriter& reply, const Removed& removed);

}  // namespace jobstream::codec
