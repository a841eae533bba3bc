// Concurrency keys, and what else only some jobs have.
#pragma once

#include "codec/base/keyed_table.hpp"
#include "codec/base/units.hpp"
#include "sidecar/core/model/line.hpp"

namespace jobstream::core {

class Job;
struct ConcurrencyKey;
struct Namespace;
struct Queue;

/// The part of a job's record that most jobs do without. Lifecycle owns it.
struct JobExtras {
  Job* job = nullptr;
  /// As of its offer. A release sends the job to the back of its queue, and does not change this.
  Place<Instant> place{};
  /// The latest progress, or null.
  std::unique_ptr<std::string> checkpoint{};

  /// The Backlog sets it while the job is blocked, and not yet parked.
  Queue* unparked_in = nullptr;

  // The class ConcurrencyKeys keeps these.
  ConcurrencyKey* key = nullptr;
  ListHook in_line{};
  /// What its key takes.
  std::uint16_t key_bytes = 0;
  bool is_in_line = false;
  /// It is among the first of the line, for which the key's limit has room.
  bool is_admitted = false;
  bool counts_as_running = false;
  /// It was returned as `full`, and stands in the line without an offer.
  bool keeps_place = false;
};

/// The jobs of one type and concurrency key. It lasts while a record or a lease refers to it. Its name follows it in
/// the same allocation.
struct ConcurrencyKey : TableHook {
  using Jobs = Line<JobExtras, &JobExtras::in_line, &JobExtras::place>;

  /// The job type, a NUL, and the key's text.
  [[nodiscard]] std::string_view name() const { return {reinterpret_cast<const char*>(this + 1), name_bytes}; }
  [[nodiscard]] codec::KeyView key() const { return {0, name()}; }
  [[nodiscard]] std::string_view text() const { return name().substr(name().find('\0') + 1); }

  Namespace* space = nullptr;
  std::uint32_t name_bytes = 0;
  std::uint32_t references = 0;
  std::uint32_t limit = 1;
  /// Its leases, revoked ones too, and its held jobs.
  std::uint32_t running = 0;
  std::uint32_t admitted_count = 0;
  std::uint32_t kept_places = 0;
  /// A job behind all kept places was returned without one. Until those are taken, no other may join behind them.
  bool has_lost_place = false;
  /// No job that has been in its line had a later place than this.
  Place<Instant> last_place{INT32_MAX};
  ListHook in_unbalanced;
  /// Its waiting jobs: the first, for which the limit has room, and the rest.
  Jobs admitted;
  Jobs blocked;
};

}  // namespace jobstream::core
