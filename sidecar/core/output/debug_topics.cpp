#include "sidecar/core/output/debug_topics.hpp"

namespace jobstream::core {
namespace {

/// libzmq queues a number of messages for each subscriber, so small ones keep down what a stalled one can pin.
constexpr std::size_t copy_batch_bytes = 16 * kibibyte;
/// One turn can concern a million jobs, as when their broker leaves. The rest of its messages are dropped.
constexpr std::size_t max_copies_bytes_per_turn = 8 * mebibyte;
constexpr std::size_t max_numbered_topics = 65'536;

}  // namespace

void DebugTopics::on_subscription(std::string_view prefix, bool subscribed) {
  const bool is_for_events =
      prefix.starts_with(codec::events_topic_prefix) || codec::events_topic_prefix.starts_with(prefix);
  if (!is_for_events && !prefix.starts_with(codec::key_topic_prefix)) return;
  auto& prefixes = is_for_events ? event_prefixes_ : key_prefixes_;
  if (subscribed) {
    prefixes.emplace(prefix);
  } else {
    prefixes.erase(std::string(prefix));
  }
  is_watched_ = !event_prefixes_.empty() || !key_prefixes_.empty();
  if (!is_watched_) last_seqs_.clear();
}

void DebugTopics::publish(std::string_view space, const codec::DebugEvent& event) {
  if (!event_prefixes_.empty()) {
    topic_.assign(codec::events_topic_prefix).append(space).append(1, '/');
    if (is_subscribed_to_events()) add(space, event);
  }
  if (key_prefixes_.empty()) return;
  const codec::KeyView key = event.job.key;
  topic_.assign(codec::key_topic_prefix);
  key.text.empty() ? topic_.append(std::to_string(key.number)) : topic_.append(key.text);
  const bool is_followed_everywhere = key_prefixes_.contains(topic_.append(1, '/'));
  if (key_prefixes_.contains(topic_.append(space).append(1, '/')) || is_followed_everywhere) add(space, event);
}

bool DebugTopics::is_subscribed_to_events() const {
  for (std::size_t size = 0; size <= topic_.size(); ++size) {
    if (event_prefixes_.contains(absl::string_view(topic_.data(), size))) return true;
  }
  return false;
}

void DebugTopics::add(std::string_view space, const codec::DebugEvent& event) {
  auto open = open_.find(topic_);
  if (open == open_.end()) {
    if (last_seqs_.size() >= max_numbered_topics) last_seqs_.clear();
    open = open_.try_emplace(topic_, ++last_seqs_[topic_], sidecar_, space).first;
  }
  open->second.add(event, clock_.unix_ms());
  if (open->second.message().size() < copy_batch_bytes) return;
  seal(topic_, open->second.message());
  open_.erase(open);
}

void DebugTopics::seal(const std::string& topic, codec::Buffer& message) {
  if (sealed_bytes_ >= max_copies_bytes_per_turn) return;
  sealed_bytes_ += message.size();
  sealed_.push_back({topic, std::move(message)});
}

std::vector<Output::Copy> DebugTopics::take_output() {
  // The last message of each topic always goes, so that its reader sees the gap at once.
  for (auto& [topic, writer] : open_) sealed_.push_back({topic, std::move(writer.message())});
  open_.clear();
  sealed_bytes_ = 0;
  return std::exchange(sealed_, {});
}

}  // namespace jobstream::core
