// Finds repeated keys without keeping every key.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "jobstream/key.hpp"

namespace jobstream::activator {

/// The numbers that count up by one from the first, as the default keys do. They need no memory each.
class NumberRun {
 public:
  /// Returns false if the key is not the next number.
  bool extend(const Key& key) {
    if (key.is_text() || (count_ > 0 && key.number() != first_ + count_)) return false;
    if (count_++ == 0) first_ = key.number();
    return true;
  }
  [[nodiscard]] bool contains(std::uint64_t number) const { return number - first_ < count_; }

 private:
  std::uint64_t first_ = 0;
  std::uint64_t count_ = 0;
};

/// For input that may never end.
class RecentKeys {
 public:
  /// It remembers at least so many keys, and at most twice as many.
  static constexpr std::size_t window = 16'384;

  /// For a repeat, returns the line of the earlier job, or 0 if that is forgotten.
  std::optional<std::size_t> add(const Key& key, std::size_t line) {
    if (const auto old = older_lines_.find(key); old != older_lines_.end()) return old->second;
    if (const auto [entry, is_new] = lines_.try_emplace(key, line); !is_new) return entry->second;
    if (!key.is_text() && run_.contains(key.number())) return 0;
    run_.extend(key);
    if (lines_.size() == window) older_lines_ = std::exchange(lines_, {});
    return std::nullopt;
  }

 private:
  NumberRun run_;
  std::map<Key, std::size_t> lines_;
  std::map<Key, std::size_t> older_lines_;
};

/// For input that can be read again. It keeps eight bytes of each key, so a repeat that it finds is only likely.
class KeyFingerprints {
 public:
  static std::uint64_t of(const Key& key) {
    return key.is_text() ? std::hash<std::string>()(key.text()) : key.number();
  }

  void add(const Key& key) {
    if (!run_.extend(key)) fingerprints_.push_back(of(key));
  }

  /// Returns up to `max_count` fingerprints that were added twice, and others on each call, until none is left.
  std::set<std::uint64_t> take_repeated(std::size_t max_count) {
    std::ranges::sort(fingerprints_);
    std::set<std::uint64_t> repeated;
    while (!fingerprints_.empty() && repeated.size() < max_count) {
      const std::uint64_t first = fingerprints_.front();
      fingerprints_.pop_front();
      if (run_.contains(first) || (!fingerprints_.empty() && fingerprints_.front() == first)) repeated.insert(first);
    }
    return repeated;
  }

 private:
  NumberRun run_;
  std::deque<std::uint64_t> fingerprints_;
};

}  // namespace jobstream::activator
