// What a sidecar answers, and how a client reads whatever comes from the command socket.
#pragma once

#include <variant>
#include <vector>

#include "codec/messages/events.hpp"
#include "jobstream/properties.hpp"

namespace jobstream::codec {

struct Welcome {
  std::string session{};
  std::string epoch{};
  Millis heartbeat{};
  Millis session_timeout{};
  std::size_t max_job_bytes = 0;
  std::size_t max_message_bytes = 0;
  std::string push{};
  std::string topic{};
  /// The sidecar has leases, results or holds from an earlier session of this broker's name.
  bool remembered = false;
  /// The keys of those, if the broker asked for them and they are not too many.
  std::optional<std::vector<Key>> remembered_keys{};
  bool draining = false;
};

struct Added {
  std::uint64_t stream = 0;
};

struct Removed {
  std::uint64_t workers = 0;
  std::uint64_t seq = 0;
};

struct Evicted {
  bool found = false;
  std::uint64_t workers = 0;
};

struct Stale {
  std::vector<std::uint64_t> leases;
};

struct Reclaimed {
  std::vector<std::optional<std::uint64_t>> leases;
};

// These views point into the registry, and are to be written before it changes.

struct WorkerView {
  std::string_view worker_id;
  std::uint32_t capacity = 0;
  std::uint32_t active = 0;
  std::uint32_t revoked = 0;
};

struct StreamView {
  std::uint64_t stream = 0;
  std::string_view gateway;
  std::string_view job_type;
  const Properties* properties = nullptr;
  std::vector<WorkerView> workers{};
};

struct PeerView {
  std::string_view name;
  std::string_view epoch;
  Millis silent{};
  bool subscribed = false;
};

struct JobTypeView {
  std::string_view job_type;
  std::size_t waiting = 0;
  std::size_t active = 0;
  Millis oldest_waiting{};
};

struct JobView {
  std::string_view broker;
  KeyView key;
  std::string_view job_type;
  std::string_view tenant;
  std::uint32_t attempt = 0;
  std::string_view state{};
  // With a lease:
  std::string_view gateway{};
  std::string_view worker_id{};
  std::uint64_t deadline_unix_ms = 0;
  // While it waits:
  Millis waiting{};
  std::string_view why{};
};

using Result = std::variant<std::monostate, Welcome, Added, Removed, Evicted, Stale, Reclaimed, std::vector<StreamView>,
                            std::vector<JobView>>;

Buffer write_ok(std::optional<std::uint64_t> id, const Result& result);
Buffer write_error(std::optional<std::uint64_t> id, const Refusal& refusal);

/// Writes the answer to `status` in parts, since it can be too long to write between two jobs.
class StatusWriter {
 public:
  static StatusWriter for_reply(std::optional<std::uint64_t> id);
  /// An entry of /status.
  static StatusWriter for_namespace(std::string_view name);

  void expect(std::size_t worker_count);
  void start_gateway(const PeerView& gateway);
  /// Adds to the last gateway.
  void add_stream(const StreamView& stream);
  Buffer finish(const std::vector<PeerView>& brokers, const std::vector<JobTypeView>& job_types);

 private:
  Buffer buffer_;
  std::size_t gateways_at_ = 0;
  std::size_t streams_at_ = 0;
  std::uint32_t gateways_ = 0;
  std::uint32_t streams_ = 0;
};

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
  std::vector<Event> events{};
};

/// Refills `incoming`, to reuse its vector. Throws a Refusal.
void read_incoming(std::string_view body, Incoming& incoming);
/// Throws a ValueError.
Welcome read_welcome(Value reply);
Properties read_properties(Value properties);

}  // namespace jobstream::codec
