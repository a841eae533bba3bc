// What the core knows. A unique_ptr or a map owns; every raw pointer is a link that its owner's code keeps true.
//
//   Namespace ── JobType ── Queue (one a tenant) ── waiting Jobs, and the Seats of workers with a free slot
//       ├─ Gateway ── Stream ── Worker ── Lease ─▶ a Job, a Remnant, or nothing once revoked
//       ├─ Broker ── Job
//       └─ Remnant (by broker name and key)
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "sidecar/core/channels.hpp"
#include "sidecar/core/job.hpp"
#include "sidecar/core/stats.hpp"

namespace jobstream::core {

struct Gateway;
struct JobType;
struct Namespace;
struct Remnant;
struct Stream;
struct Worker;

/// A worker's place in one queue's turn order. It is linked while the worker can take a job.
struct Seat {
  Worker* worker = nullptr;
  Queue* queue = nullptr;
  ListHook in_turn{};
};

struct Worker {
  std::string id;
  Gateway* gateway = nullptr;
  /// Both are null once it is removed; it lingers until its leases are reported.
  Stream* stream = nullptr;
  JobType* type = nullptr;
  /// One for each tenant, in the order of the profile's.
  std::vector<Seat> seats{};
  std::uint32_t capacity = 0;
  std::uint32_t taken = 0;
  std::uint32_t revoked = 0;
  /// Its share of its job type's slot counts.
  std::uint32_t counted_free = 0;
  std::uint32_t counted_revoked = 0;
  std::uint16_t next_tenant = 0;
  ListHook in_stream{};
  ListHook in_turn{};
};

struct Stream {
  std::uint64_t number = 0;
  Gateway* gateway = nullptr;
  ProfileRef profile{};
  LinkedList<Worker, &Worker::in_stream> workers{};
  LinkedList<Worker, &Worker::in_turn> ready{};
  ListHook in_gateway{};
  ListHook in_type{};
};

struct Expiring;

struct Lease : TableHook {
  [[nodiscard]] codec::KeyView key() const { return {id}; }
  [[nodiscard]] bool revoked() const { return job == nullptr && remnant == nullptr; }

  std::uint64_t id = 0;
  Worker* worker = nullptr;
  Provenance provenance{};
  Job* job = nullptr;
  Remnant* remnant = nullptr;
  Instant started_at{};
  Instant deadline{};
  std::uint64_t push_seq = 0;
  bool last_attempt = false;
  /// Null once it is revoked.
  Expiring* expiring = nullptr;
  ListHook in_expiring{};
};

/// The leases whose deadline is in one millisecond. A batch of jobs shares one, so a job costs no search.
struct Expiring {
  LinkedList<Lease, &Lease::in_expiring> leases;
};

/// The jobs of one type and tenant.
struct Queue {
  using Jobs = SortedList<Job, &Job::in_lane, &Job::offered_at>;

  [[nodiscard]] Jobs& lane(Lane which) {
    if (which == Lane::runnable) return runnable;
    return which == Lane::held ? held : last_attempts;
  }

  /// The size of the fields before `runnable`, which are all that a job needs unless it waits.
  static constexpr std::size_t hot_bytes = 72;

  JobType* type = nullptr;
  std::string tenant;
  LinkedList<Seat, &Seat::in_turn> ready{};
  std::size_t waiting_bytes = 0;
  std::uint32_t job_count = 0;
  std::uint32_t seat_count = 0;
  Jobs runnable{};
  Jobs last_attempts{};
  Jobs held{};
  /// `waiting_bytes` when the queue was last ranked.
  std::size_t ranked_bytes = 0;
  ListHook in_type{};
  ListHook in_stirred{};
  ListHook in_unranked{};
  ListHook in_isolating{};
  SetHook by_rank{};
};

using QueueId = std::pair<std::string_view, std::string_view>;  // job type and tenant

/// Finds the first entry whose hash looks right, without loading its name to be sure.
struct Likely {
  QueueId id;
};

struct ByQueueId {
  using is_transparent = void;

  std::size_t operator()(const QueueId& id) const { return absl::HashOf(id); }
  std::size_t operator()(const Likely& likely) const { return absl::HashOf(likely.id); }
  bool operator()(const QueueId& left, const QueueId& right) const { return left == right; }
  bool operator()(const QueueId& /*entry*/, const Likely& /*likely*/) const { return true; }
};

struct JobType {
  /// The size of the fields before `waiting`, as for a Queue.
  static constexpr std::size_t hot_bytes = 64;

  std::string name;
  std::size_t active = 0;
  std::size_t free_slots = 0;
  std::size_t revoked_slots = 0;
  /// Its own, or the namespace's for all other types.
  TypeCounters* counters = nullptr;
  std::size_t waiting = 0;
  Namespace* space = nullptr;
  LinkedList<Queue, &Queue::in_type> queues{};
  LinkedList<Stream, &Stream::in_type> streams{};
  std::unique_ptr<TypeCounters> own_counters{};
};

using RemnantId = std::pair<std::string, Key>;  // broker name and key

/// What is known of a job apart from any offer of it.
struct Remnant {
  enum class Kind : std::uint8_t { unmatched, kept, hold };

  Kind kind = Kind::hold;
  Namespace* space = nullptr;
  const RemnantId* id = nullptr;
  /// Unmatched: it is running.
  Lease* lease = nullptr;
  /// Kept: it has finished, with this encoded final event.
  std::string event{};
  Provenance provenance{};
  /// Kept, or a hold: it is not to be activated before then.
  Instant until{};
  SetHook by_expiry{};
};

struct RemnantOrder {
  using is_transparent = void;
  using View = std::pair<std::string_view, codec::KeyView>;

  static View view(const View& id) { return id; }
  static View view(const RemnantId& id) { return {id.first, codec::KeyView::of(id.second)}; }
  template <class Left, class Right>
  bool operator()(const Left& left, const Right& right) const {
    return view(left) < view(right);
  }
};

/// An operator's session is no more than this.
struct Session {
  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  virtual ~Session() = default;

  codec::Role role = codec::Role::operator_;
  std::uint64_t serial = 0;
  Namespace* space = nullptr;
  std::string name;
  std::string token;
  std::string epoch;
  /// Who opened it, in the server's terms.
  std::string principal;
  Millis timeout{};
  Instant heard_at;
  Instant sent_at;
  Instant due_at;
  SetHook by_due;
  ListHook in_namespace;
  ListHook in_outbox;
};

struct Gateway : Session {
  std::string topic;
  bool subscribed = false;
  std::uint32_t last_attempts_running = 0;
  LinkedList<Stream, &Stream::in_gateway> stream_order;
  absl::flat_hash_map<const Profile*, std::unique_ptr<Stream>> streams;
  absl::flat_hash_map<std::string_view, std::unique_ptr<Worker>> workers;
  KeyedTable<Lease> leases;
  PushChannel pushes;
};

struct Broker : Session {
  codec::Envelope envelope;
  bool progress = false;
  KeyedTable<Job, Job::Deleter> jobs;
  EventChannel events;
};

struct Namespace {
  std::string name;
  bool permanent = false;
  LinkedList<Session, &Session::in_namespace> sessions;
  std::map<std::string_view, Gateway*> gateways;
  std::map<std::string_view, Broker*> brokers;
  absl::flat_hash_map<std::uint64_t, Stream*> streams;
  absl::flat_hash_map<std::string_view, std::unique_ptr<JobType>> types;
  absl::flat_hash_map<QueueId, std::unique_ptr<Queue>, ByQueueId, ByQueueId> queues;
  /// The one that was last asked for, or null.
  Queue* recent_queue = nullptr;
  /// The queues with a job on its last attempt.
  LinkedList<Queue, &Queue::in_isolating> isolating;
  std::map<RemnantId, Remnant, RemnantOrder> remnants;
  std::array<std::size_t, 3> remnants_by_kind{};
  std::size_t worker_count = 0;
  NamespaceCounters counters;
  TypeCounters other_types_counters;
};

using Namespaces = std::map<std::string, Namespace, std::less<>>;

/// What counts towards --job-memory.
struct JobMemory {
  [[nodiscard]] std::size_t total_bytes() const { return jobs_bytes + remnants_bytes + events_bytes; }

  std::size_t jobs_bytes = 0;
  std::size_t remnants_bytes = 0;
  std::size_t events_bytes = 0;
};

/// The value under `key` in a map of pointers, or null.
template <class Map, class KeyType>
auto* find_in(const Map& map, const KeyType& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : std::to_address(found->second);
}

}  // namespace jobstream::core
