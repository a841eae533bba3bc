#pragma once

#include <map>

#include "bus/gateway/workers.hpp"

namespace jobstream::bus {

/// The workers that one session's sidecar had no room for. Only one of them probes for room, after ever longer pauses,
/// so a full sidecar is not pestered by thousands.
class RefusedWorkers {
 public:
  struct Entry {
    Workers::Ref worker;
    /// Its tasks, which cannot be reclaimed until it is registered.
    std::deque<TaskId> claims{};
    /// If it gets in, the others should try too.
    bool is_probe = false;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  void add(const Workers::Ref& worker, Instant now) {
    if (entries_.empty()) pause_ = first_pause;
    Entry& entry = entries_[worker->id];
    // The tasks of a removed worker of this ID have all ended, or passed to a stand-in.
    entry.worker = worker;
    entry.is_probe = false;
    probe_at_ = std::min(probe_at_, now + pause_);
  }

  /// Null unless the worker was refused.
  [[nodiscard]] Entry* find(std::string_view worker_id) {
    const auto found = entries_.find(worker_id);
    return found == entries_.end() ? nullptr : &found->second;
  }

  std::optional<Entry> take(const std::string& worker_id) {
    auto node = entries_.extract(worker_id);
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  }

  /// The one that should try again now, or null.
  const Entry* take_due(Instant now) {
    if (now < probe_at_) return nullptr;
    std::erase_if(entries_, [](const auto& each) { return each.second.worker->removed && each.second.claims.empty(); });
    pause_ = std::min(2 * pause_, longest_pause);
    probe_at_ = entries_.empty() ? never : now + pause_;
    if (entries_.empty()) return nullptr;
    Entry& probe = entries_.begin()->second;
    probe.is_probe = true;
    return &probe;
  }

  [[nodiscard]] Instant next_due() const { return probe_at_; }
  [[nodiscard]] const Entries& all() const { return entries_; }

 private:
  static constexpr Millis first_pause{50};
  static constexpr Millis longest_pause{2000};

  Entries entries_;
  Millis pause_ = first_pause;
  Instant probe_at_ = never;
};

}  // namespace jobstream::bus
