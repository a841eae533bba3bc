// The three kinds of session. The class Sessions owns them, and each part keeps its own fields in them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "codec/base/pool.hpp"
#include "sidecar/core/model/channels.hpp"
#include "sidecar/core/model/lease.hpp"
#include "sidecar/core/model/receipt.hpp"
#include "sidecar/core/model/roll_call.hpp"

namespace jobstream::core {

struct BrokerRecord;
struct Namespace;

/// Names a connection to the command socket, in the server's terms.
using ConnectionId = std::int64_t;

/// An operator's session is no more than this.
struct Session {
  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  virtual ~Session() = default;

  codec::Role role = codec::Role::operator_;
  codec::Features features;
  std::uint64_t serial = 0;
  Namespace* space = nullptr;
  std::string name;
  std::string token;
  std::string epoch;
  /// Who opened it, in the server's terms.
  std::string principal;
  /// Where its latest command came from.
  ConnectionId connection = 0;
  Millis timeout{};
  Instant heard_at;
  Instant due_at;
  SetHook by_due;
  ListHook in_namespace;

  // The Outbox keeps these.
  Instant sent_at;
  ListHook in_outbox;
};

struct Gateway : Session {
  /// Its subscription has ended, and the session lasts only until the reports that it had sent are read.
  [[nodiscard]] bool is_disconnecting() const { return in_disconnecting.is_linked(); }
  [[nodiscard]] bool takes_jobs() const { return subscribed && !is_cordoned; }

  std::string topic;
  Instant last_report_due_at = never;
  ListHook in_disconnecting;

  // The Registry keeps these.
  bool subscribed = false;
  bool is_cordoned = false;
  LinkedList<Stream, &Stream::in_gateway> stream_order;
  absl::flat_hash_map<const Profile*, std::unique_ptr<Stream>> streams;
  absl::flat_hash_map<std::string_view, std::unique_ptr<Worker>> workers;

  // The class Leases keeps these.
  KeyedTable<Lease, PooledDeleter> leases;
  std::uint32_t last_attempts_running = 0;

  PushChannel pushes;
};

struct Broker : Session {
  codec::Envelope envelope;
  bool progress = false;
  codec::Term term = codec::no_term;
  /// Lifecycle sets it for the whole session.
  BrokerRecord* record = nullptr;
  EventChannel events;
  /// The class RollCalls sets it. While it lasts, the broker's `again` offers are held.
  std::optional<RollCall> roll_call;

  // The class Receipts keeps these.
  KeyedTable<Receipt, PooledDeleter> receipts;
  std::size_t receipts_bytes = 0;
};

}  // namespace jobstream::core
