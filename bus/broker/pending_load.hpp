#pragma once

#include <map>
#include <memory>

#include "codec/messages/protocol.hpp"

namespace jobstream::bus {

/// Counts pending jobs against a limit, which for each new job holds only for those that are at least as urgent.
class PendingLoad {
 public:
  struct Size {
    [[nodiscard]] bool reaches(Size limit) const { return jobs >= limit.jobs || bytes >= limit.bytes; }
    Size operator+(Size other) const { return {jobs + other.jobs, bytes + other.bytes}; }
    Size operator-(Size other) const { return {jobs - other.jobs, bytes - other.bytes}; }

    std::size_t jobs = 0;
    std::size_t bytes = 0;
  };

  void add(codec::Priority priority, std::size_t size_bytes) {
    if (total_.jobs == 0) lowest_ = priority;
    if (levels_ || priority != lowest_) add_to_level(priority, {1, size_bytes});
    total_ = total_ + Size{1, size_bytes};
  }

  void remove(codec::Priority priority, std::size_t size_bytes) {
    if (levels_) remove_from_level(priority, {1, size_bytes});
    total_ = total_ - Size{1, size_bytes};
  }

  /// `limit` must be above 0, and the same in each call.
  [[nodiscard]] bool has_room(codec::Priority priority, Size limit) {
    return !total_.reaches(limit) || priority > (levels_ ? move_cutoff(limit) : lowest_);
  }
  [[nodiscard]] bool has_less_urgent_than(codec::Priority priority) const {
    return total_.jobs > 0 && lowest_ < priority;
  }

 private:
  struct Levels {
    std::map<codec::Priority, Size> sizes;
    /// The highest priority that was last found to have no room, and the sum of the levels from there up. It moves
    /// little from one job to the next, so nothing has to add up all the levels.
    codec::Priority cutoff = 0;
    Size from_cutoff;
  };

  [[gnu::noinline]] void add_to_level(codec::Priority priority, Size size) {
    if (!levels_) levels_ = std::make_unique<Levels>(Levels{{{lowest_, total_}}, lowest_, total_});
    Size& level = levels_->sizes[priority];
    level = level + size;
    if (priority >= levels_->cutoff) levels_->from_cutoff = levels_->from_cutoff + size;
    lowest_ = std::min(lowest_, priority);
  }

  [[gnu::noinline]] void remove_from_level(codec::Priority priority, Size size) {
    auto& [sizes, cutoff, from_cutoff] = *levels_;
    if (priority >= cutoff) from_cutoff = from_cutoff - size;
    const auto level = sizes.find(priority);
    level->second = level->second - size;
    if (level->second.jobs > 0) return;
    sizes.erase(level);
    lowest_ = sizes.begin()->first;
    if (sizes.size() == 1) levels_.reset();
  }

  /// The total has reached the limit.
  [[gnu::noinline]] codec::Priority move_cutoff(Size limit) {
    auto& [sizes, cutoff, from_cutoff] = *levels_;
    auto level = sizes.lower_bound(cutoff);
    while (!from_cutoff.reaches(limit)) from_cutoff = from_cutoff + (--level)->second;
    while ((from_cutoff - level->second).reaches(limit)) from_cutoff = from_cutoff - level++->second;
    return cutoff = level->first;
  }

  Size total_;
  codec::Priority lowest_ = 0;
  /// Null while all the jobs have one priority.
  std::unique_ptr<Levels> levels_;
};

}  // namespace jobstream::bus
