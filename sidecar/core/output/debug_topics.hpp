#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>

#include "codec/messages/debug_events.hpp"
#include "sidecar/core/model/clock.hpp"
#include "sidecar/core/output/output.hpp"

namespace jobstream::core {

/// Knows which debug topics have a subscriber, and batches their messages. Nothing waits for these, or counts them.
class DebugTopics {
 public:
  DebugTopics(const Clock& clock, std::string sidecar) : clock_(clock), sidecar_(std::move(sidecar)) {}

  /// It ignores a prefix that no debug topic can have.
  void on_subscription(std::string_view prefix, bool subscribed);
  /// Ask before making an event.
  [[nodiscard]] bool is_watched() const { return is_watched_; }

  void publish(std::string_view space, const codec::DebugEvent& event);
  [[nodiscard]] bool has_output() const { return !open_.empty() || !sealed_.empty(); }
  std::vector<Output::Copy> take_output();

 private:
  [[nodiscard]] bool is_subscribed_to_events() const;
  void add(std::string_view space, const codec::DebugEvent& event);
  void seal(const std::string& topic, codec::Buffer& message);

  const Clock& clock_;
  std::string sidecar_;
  absl::flat_hash_set<std::string> event_prefixes_;
  absl::flat_hash_set<std::string> key_prefixes_;
  bool is_watched_ = false;
  /// The topic that is being written to.
  std::string topic_;
  // These two are by topic.
  absl::flat_hash_map<std::string, std::uint64_t> last_seqs_;
  std::map<std::string, codec::DebugEventsWriter> open_;
  std::vector<Output::Copy> sealed_;
  std::size_t sealed_bytes_ = 0;
};

}  // namespace jobstream::core
