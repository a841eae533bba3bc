// The root of what the core knows. A map or a table owns; every raw pointer is a link that its owner keeps true.
//
//   Namespace ── BrokerRecord ── Job ◀─────────────┐
//       ├─ JobType ── Queue (one a tenant) ─▶ its waiting and held Jobs, and its free Workers
//       ├─ ConcurrencyKey ─▶ the line of its waiting Jobs
//       ├─ ControlRecord, and the Throttle of each JobType that has a pause or a rate
//       ├─ Gateway ── Stream ── Worker ── Lease ───┘
//       └─ Broker ─▶ the BrokerRecord of its name
//            └─ Receipt
#pragma once

#include <map>

#include "sidecar/core/model/queue.hpp"
#include "sidecar/core/model/session.hpp"

namespace jobstream::core {

/// What belongs to a broker's name, and so outlives its sessions. It lasts while it has a session or a job.
struct BrokerRecord {
  std::string name;
  Namespace* space = nullptr;
  Broker* session = nullptr;
  /// Of its latest session.
  codec::Term term = codec::no_term;
  KeyedTable<Job, PooledDeleter> jobs;
};

struct Deposal {
  /// The term that has won.
  codec::Term term = codec::no_term;
  Instant forgotten_at;
};

struct Namespace {
  // The class Sessions keeps these.
  std::string name;
  /// A later namespace of the same name has another.
  std::uint64_t serial = 0;
  bool permanent = false;
  LinkedList<Session, &Session::in_namespace> sessions;
  std::map<std::string_view, Gateway*> gateways;
  std::map<std::string_view, Broker*> brokers;
  /// The gateways that keep results, by serial.
  absl::flat_hash_map<std::uint64_t, Gateway*> reporters;
  /// Set while a created namespace waits for a broker to come back.
  Instant closes_at = never;
  ListHook in_deserted;

  /// By broker name. The notice that deposes a leader can be lost, so its next `hello` is refused.
  std::map<std::string, Deposal, std::less<>> deposals;

  // The class RollCalls keeps these.
  Attendance attendance;
  Instant review_at;
  SetHook by_review;

  // The Registry keeps these.
  absl::flat_hash_map<std::uint64_t, Stream*> streams;
  std::size_t worker_count = 0;

  // The Backlog keeps these.
  absl::flat_hash_map<std::string_view, std::unique_ptr<JobType>> types;
  absl::flat_hash_map<QueueId, std::unique_ptr<Queue>> queues;
  absl::flat_hash_map<std::string_view, std::unique_ptr<TypeSeries>> type_series;
  /// The one that was last asked for, or null.
  Queue* recent_queue = nullptr;
  LinkedList<Queue, &Queue::in_with_last_attempts> queues_with_last_attempts;

  // The class ConcurrencyKeys keeps these.
  KeyedTable<ConcurrencyKey, PooledDeleter> concurrency_keys;

  // The class Controls keeps these.
  std::map<codec::ControlId, ControlRecord> controls;
  std::map<std::string, Throttle, std::less<>> throttles;

  // Lifecycle keeps these.
  std::map<std::string_view, std::unique_ptr<BrokerRecord>> broker_records;
  /// The records without an offer, other than tombstones. The next two are among them.
  std::size_t remembered_jobs = 0;
  std::size_t unmatched_leases = 0;
  std::size_t kept_results = 0;

  NamespaceCounters counters;
  /// Set once a type has had to do without a series of its own.
  std::optional<TypeCounters> other_types_counters;
};

using Namespaces = std::map<std::string, Namespace, std::less<>>;

/// The value under `key` in a map of pointers, or null.
template <class Map, class KeyType>
auto* find_in(const Map& map, const KeyType& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : std::to_address(found->second);
}

}  // namespace jobstream::core
