// What the core knows. A unique_ptr or a map owns; every raw pointer is a link that its owner's code keeps true.
//
//   Namespace ── JobType ── Queue (one a tenant) ── waiting Jobs, and the Seats of workers with a free slot
//       ├─ Gateway ── Stream ── Worker ── Lease ─▶ a Job, a Remnant, or nothing once revoked
//       ├─ Broker ── Job
//       └─ Remnant (by broker name and key)
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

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
  /// Null once it is removed; it lingers until its leases are reported.
  Stream* stream = nullptr;
  /// One for each tenant, in the order of the profile's.
  std::vector<Seat> seats{};
  std::uint32_t capacity = 0;
  std::uint32_t taken = 0;
  std::uint32_t revoked = 0;
  std::uint16_t next_tenant = 0;
  ListHook in_stream{};
  ListHook in_turn{};
};

struct Stream {
  std::uint64_t number = 0;
  Gateway* gateway = nullptr;
  JobType* type = nullptr;
  ProfileRef profile{};
  LinkedList<Worker, &Worker::in_stream> workers{};
  LinkedList<Worker, &Worker::in_turn> ready{};
  ListHook in_gateway{};
  ListHook in_type{};
};

struct Lease {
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
  SetHook by_deadline{};
};

/// The jobs of one type and tenant.
struct Queue {
  using Jobs = SortedList<Job, &Job::in_lane, &Job::offered_at>;

  [[nodiscard]] Jobs& lane(Lane which) {
    if (which == Lane::runnable) return runnable;
    return which == Lane::held ? held : last_attempts;
  }

  JobType* type = nullptr;
  std::string tenant;
  Jobs runnable{};
  Jobs last_attempts{};
  Jobs held{};
  LinkedList<Seat, &Seat::in_turn> ready{};
  std::size_t waiting_bytes = 0;
  /// `waiting_bytes` when the queue was last ranked.
  std::size_t ranked_bytes = 0;
  std::uint32_t job_count = 0;
  std::uint32_t seat_count = 0;
  ListHook in_type{};
  ListHook in_stirred{};
  ListHook in_unranked{};
  ListHook in_isolating{};
  SetHook by_rank{};
};

struct JobType {
  std::string name;
  Namespace* space = nullptr;
  LinkedList<Queue, &Queue::in_type> queues{};
  LinkedList<Stream, &Stream::in_type> streams{};
  std::size_t waiting = 0;
  std::size_t active = 0;
  /// Its own, or the namespace's for all other types.
  TypeCounters* counters = nullptr;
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
  absl::flat_hash_map<std::uint64_t, std::unique_ptr<Lease>> leases;
  PushChannel pushes;
};

struct Broker : Session {
  codec::Envelope envelope;
  bool progress = false;
  absl::flat_hash_set<Job::Ptr, ByKey, ByKey> jobs;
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
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, std::unique_ptr<Queue>> queues;
  /// The queues with a job on its last attempt.
  LinkedList<Queue, &Queue::in_isolating> isolating;
  std::map<RemnantId, Remnant, RemnantOrder> remnants;
  std::array<std::size_t, 3> remnants_by_kind{};
  std::size_t worker_count = 0;
  NamespaceCounters counters;
  TypeCounters other_types_counters;
};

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

inline Job* find_job(const Broker& broker, codec::KeyView key) {
  const auto found = broker.jobs.find(key);
  return found == broker.jobs.end() ? nullptr : found->get();
}

}  // namespace jobstream::core
