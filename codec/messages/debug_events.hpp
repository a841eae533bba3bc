// Messages on the debug topics of the push socket, which tell each job's whole life.
#pragma once

#include "codec/messages/events.hpp"

namespace jobstream::codec {

inline constexpr std::string_view events_topic_prefix = "events/";
inline constexpr std::string_view key_topic_prefix = "key/";

/// Which job an event is about.
struct JobSubject {
  std::string_view broker{};
  KeyView key{};
  /// These two are empty if they are not known.
  std::string_view job_type{};
  std::string_view tenant{};
};

/// A field that is empty, zero or false is left out.
struct DebugEvent {
  std::string_view name;
  JobSubject job{};
  Priority priority = 0;
  std::string_view concurrency_key{};
  bool again = false;
  std::string_view gateway{};
  std::string_view worker_id{};
  std::uint32_t attempt = 0;
  std::optional<Millis> waited{};
  std::optional<Millis> ran{};
  std::string_view reason{};
  std::optional<std::string_view> error{};
  std::optional<std::string_view> code{};
  std::optional<std::uint64_t> retry_after_ms{};
  std::string_view variables{};
};

/// Builds one message, which is valid after each add().
class DebugEventsWriter {
 public:
  DebugEventsWriter(std::uint64_t seq, std::string_view sidecar, std::string_view space);

  void add(const DebugEvent& event, std::uint64_t unix_ms);
  [[nodiscard]] Buffer& message() { return buffer_; }

 private:
  Buffer buffer_;
  std::size_t events_at_ = 0;
  std::uint32_t events_ = 0;
};

}  // namespace jobstream::codec
