// What a sidecar tells a broker about its jobs.
#pragma once

#include "codec/messages/control.hpp"
#include "codec/messages/protocol.hpp"
#include "codec/messages/roster.hpp"
#include "codec/msgpack/buffer.hpp"
#include "codec/msgpack/cursor.hpp"

namespace jobstream::codec {

/// How long a job waited for its last attempt, and how long that ran.
struct JobTimes {
  Millis waited{};
  Millis ran{};
};

/// Which fields are set depends on the kind.
struct Event {
  EventKind kind = EventKind::unknown;
  KeyView key{};
  std::string_view reason{};
  /// A result or a progress value. It is empty if absent.
  std::string_view variables{};
  std::string_view error{};
  std::optional<std::string_view> code{};
  std::optional<std::uint64_t> retry_after_ms{};
  std::string_view gateway{};
  std::string_view worker_id{};
  std::string_view worker_name{};
  std::uint64_t deadline_unix_ms = 0;
  std::uint32_t attempt = 0;
  /// Of a result, for a broker that confirms.
  RunId run = unknown_run;
  /// No gateway can be running this returned job.
  bool unstarted = false;
  /// Of a final event, for a broker with `steering`.
  std::optional<JobTimes> times{};
};

void write_event(Buffer& out, const Event& event);
void read_event(Cursor& cursor, Event& event);

/// Builds one `events` message. The message is valid after each add(), so it can be sent at any time or grow further.
class EventsWriter {
 public:
  EventsWriter(std::string_view epoch, std::uint64_t seq, std::size_t expected_bytes,
               std::optional<Ending> ended = std::nullopt);

  /// These two only once, and before the first event.
  void add_roster(const Roster& roster);
  void add_controls(const std::vector<Control>& controls);
  /// Returns the event's bytes, which last until the next call.
  std::string_view add(const Event& event);
  [[nodiscard]] Buffer& message() { return buffer_; }
  [[nodiscard]] const Buffer& message() const { return buffer_; }

 private:
  Buffer buffer_;
  std::size_t map_at_ = 0;
  std::size_t events_at_ = 0;
  std::uint32_t fields_ = 0;
  std::uint32_t events_ = 0;
};

}  // namespace jobstream::codec
