// The records of an OfferTable, which makes every change to them.
#pragma once

#include "bus/broker/pending_load.hpp"
#include "bus/broker/priority_list.hpp"
#include "bus/broker/send_window.hpp"
#include "codec/base/keyed_table.hpp"
#include "codec/messages/offer.hpp"

namespace jobstream::bus {

struct KeyLine;
struct OfferQueue;

enum class OfferState : std::uint8_t {
  /// No sidecar has seen it.
  fresh,
  /// The current session has offered it, and is owed its final event.
  sent,
  /// It was given back, or its session was lost, and it will be sent again.
  returned,
};

/// A job from its acceptance to its outcome. The key's text, the headers and the variables follow it in the same
/// allocation.
struct PendingOffer : TableHook {
  [[nodiscard]] codec::KeyView key() const { return {key_number, payload().substr(0, key_bytes)}; }
  [[nodiscard]] std::string_view payload() const { return {reinterpret_cast<const char*>(this + 1), payload_bytes}; }
  [[nodiscard]] std::string_view checkpoint() const { return progress ? *progress : std::string_view(); }
  /// It leaves out the checkpoint.
  [[nodiscard]] codec::OfferedJob to_message() const;
  /// No less than it takes in a request, apart from its type and tenant.
  [[nodiscard]] std::size_t message_bytes() const;
  [[nodiscard]] bool goes_before(const PendingOffer& other) const {
    return priority != other.priority ? priority > other.priority : serial < other.serial;
  }

  static constexpr std::size_t framing_bytes = 100;

  OfferQueue* queue = nullptr;
  std::uint64_t serial = 0;
  std::uint64_t key_number = 0;
  std::size_t payload_bytes = 0;
  std::size_t headers_bytes = 0;
  std::optional<std::uint64_t> stream;
  /// Null without a concurrency key.
  KeyLine* line = nullptr;
  /// The checkpoint as MessagePack, or null.
  std::unique_ptr<std::string> progress;
  std::uint32_t concurrency_limit = 1;
  /// Unknown if an earlier process may have started the run.
  codec::RunId run = codec::unknown_run;
  codec::Priority priority = 0;
  std::uint16_t key_bytes = 0;
  OfferState state = OfferState::fresh;
  bool again = false;
  bool cancelled = false;
  /// The application chose the run, so it means the same in every process.
  bool has_given_run = false;
  /// It was accepted when its concurrency key already had as many jobs as may run.
  bool is_blocked = false;
  /// It is sent, or next to be, while the sidecar has other jobs of its key. Only the key's window holds for it.
  bool is_follower = false;
  ListHook in_plain;
  SetHook in_order;
};

/// In the order of goes_before().
using OrderedOffers =
    PriorityList<PendingOffer, &PendingOffer::in_order, &PendingOffer::priority, &PendingOffer::serial>;

/// The offers of one type and tenant. Each queue has its own limits, so that one that no worker serves blocks no other.
struct OfferQueue : TableHook, SendWindow {
  /// The job type, a NUL, and the tenant. They follow it in the same allocation.
  [[nodiscard]] std::string_view name() const { return {reinterpret_cast<const char*>(this + 1), name_bytes}; }
  [[nodiscard]] codec::KeyView key() const { return {0, name()}; }
  [[nodiscard]] std::string_view job_type() const { return name().substr(0, job_type_bytes); }
  [[nodiscard]] std::string_view tenant() const { return name().substr(job_type_bytes + 1); }

  std::size_t name_bytes = 0;
  std::size_t job_type_bytes = 0;
  /// The unsent offers are in these three, or wait in a KeyLine. A fresh one without a priority or a concurrency key
  /// always joins at the end, so a list will do for it.
  LinkedList<PendingOffer, &PendingOffer::in_plain> plain;
  OrderedOffers ordered;
  OrderedOffers followers;
  /// Blocked offers are counted apart, so that they keep no other out.
  PendingLoad load;
  PendingLoad blocked_load;
  /// The offer to send next, or null if none may be sent.
  PendingOffer* next = nullptr;
  /// Lower for a queue whose next offer is more urgent.
  std::int64_t rank = 0;
  SetHook in_sendable;
};

/// The offers of one type and concurrency key, of any tenant. It lets one at a time into the queues, so that they are
/// sent in order.
///
/// While the sidecar has none of them, that one waits for its queue's window like any offer. Otherwise it is a
/// follower, and waits for the line's own. So a key's backlog that fills the sidecar narrows no other's window, and a
/// job that was given back is soon sent again, as it must be, since the sidecar keeps the later ones waiting for it.
struct KeyLine : TableHook, SendWindow {
  /// The job type, a NUL, and the concurrency key. They follow it in the same allocation.
  [[nodiscard]] std::string_view name() const { return {reinterpret_cast<const char*>(this + 1), name_bytes}; }
  [[nodiscard]] codec::KeyView key() const { return {0, name()}; }
  [[nodiscard]] std::string_view concurrency_key() const { return name().substr(job_type_bytes + 1); }

  std::size_t name_bytes = 0;
  std::size_t job_type_bytes = 0;
  /// The unsent offer that is in its queue, or null. The others are in `waiting`.
  PendingOffer* queued = nullptr;
  OrderedOffers waiting;
  PendingLoad load;
};

inline std::size_t PendingOffer::message_bytes() const {
  constexpr std::size_t steering_framing_bytes = 64;
  if (line == nullptr && !progress) return payload_bytes + framing_bytes;
  const std::size_t concurrency_key_bytes = line != nullptr ? line->concurrency_key().size() : 0;
  return payload_bytes + framing_bytes + concurrency_key_bytes + checkpoint().size() + steering_framing_bytes;
}

inline codec::OfferedJob PendingOffer::to_message() const {
  const std::string_view maps = payload().substr(key_bytes);
  return {.key = key(),
          .job_type = queue->job_type(),
          .tenant = queue->tenant(),
          .headers = maps.substr(0, headers_bytes),
          .variables = maps.substr(headers_bytes),
          .stream = stream,
          .again = again,
          .run = run,
          .priority = priority,
          .concurrency_key = line != nullptr ? line->concurrency_key() : std::string_view(),
          .concurrency_limit = concurrency_limit};
}

}  // namespace jobstream::bus
