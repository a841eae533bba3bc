// Concurrency keys, and what else only some jobs have.
#pragma once

#include "codec/base/intrusive.hpp"
#include "codec/base/keyed_table.hpp"
#include "codec/base/units.hpp"
#include "codec/messages/protocol.hpp"

namespace jobstream::core {

class Job;
struct ConcurrencyKey;
struct Namespace;

/// Where something stands in a line: behind all that are more urgent, and behind its equals that came before it.
template <class Order>
struct Place {
  friend bool operator<(const Place& left, const Place& right) {
    return left.priority != right.priority ? left.priority > right.priority : left.order < right.order;
  }

  codec::Priority priority = 0;
  Order order{};
};

/// The part of a job's record that most jobs do without. Lifecycle owns it.
struct JobExtras {
  Job* job = nullptr;
  /// As of its offer. A release sends the job to the back of its queue, and does not change this.
  Place<Instant> place{};
  /// The latest progress, or empty.
  std::string checkpoint{};

  // The class ConcurrencyKeys keeps these.
  ConcurrencyKey* key = nullptr;
  SetHook in_line{};
  /// It is among the first of the line, for which the key's limit has room.
  bool is_admitted = false;
  bool counts_as_running = false;
  /// It was returned as `full`, and stands in the line without an offer.
  bool keeps_place = false;
};

/// The jobs of one type and concurrency key. It lasts while a record or a lease refers to it.
struct ConcurrencyKey : TableHook {
  [[nodiscard]] codec::KeyView key() const { return {0, name}; }
  [[nodiscard]] std::string_view text() const { return std::string_view(name).substr(name.find('\0') + 1); }

  /// The job type, a NUL, and the key.
  std::string name;
  Namespace* space = nullptr;
  std::size_t references = 0;
  std::uint32_t limit = 1;
  /// Its leases, revoked ones too, and its held jobs.
  std::uint32_t running = 0;
  /// Its waiting jobs. Only the first `admitted` of them, up to `last_admitted`, may go out.
  SortedList<JobExtras, &JobExtras::in_line, &JobExtras::place> line;
  JobExtras* last_admitted = nullptr;
  std::uint32_t admitted = 0;
  std::uint32_t kept_places = 0;
  /// A job behind all kept places was returned without one. Until those are taken, no other may join behind them.
  bool has_lost_place = false;
  ListHook in_unbalanced;
};

}  // namespace jobstream::core
