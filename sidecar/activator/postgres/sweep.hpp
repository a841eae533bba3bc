#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <utility>

#include "sidecar/activator/postgres/job_row.hpp"

namespace jobstream::postgres {

using PartitionSet = std::bitset<max_partitions>;

/// One pass over a lane, for the first jobs of each priority in each partition that has just come from another pod.
/// Those may be running or done, though they lie far behind more urgent jobs or behind those of other partitions. Their
/// results cannot be stored until they are offered.
class Sweep {
 public:
  static constexpr int max_priorities = 16;
  /// A partition may have no job of a priority, which only the end of a very long line would show.
  static constexpr int max_reads_per_priority = 64;

  /// It is empty unless the sweep is under way.
  [[nodiscard]] const UnreadRanges& unread() const { return unread_; }
  [[nodiscard]] const PartitionSet& partitions() const { return partitions_; }

  /// A sweep that is under way starts again, with its partitions and these.
  void start(PartitionSet partitions) {
    partitions |= partitions_;
    end();
    partitions_ = partitions;
    unread_.add({});
  }
  void end() { *this = {}; }
  void leave_out(std::int32_t partition) {
    if (partitions_.reset(static_cast<std::size_t>(partition)).none()) end();
  }

  /// Whether a job that it has read is among the first `max_jobs` of its partition and priority.
  bool takes(const JobRow& row, std::size_t max_jobs) {
    reach(row.sort_key.priority());
    const auto partition = static_cast<std::size_t>(row.partition);
    if (!partitions_[partition] || full_[partition] || priorities_ > max_priorities) return false;
    full_[partition] = ++taken_jobs_[partition] >= max_jobs;
    return true;
  }

  void on_read(std::optional<SortKey> next) {
    if (!next || unread_.empty()) return end();
    reach(next->priority());
    const bool has_enough = ++reads_ == max_reads_per_priority || (partitions_ & ~full_).none();
    if (priorities_ > max_priorities || (has_enough && next->priority() == INT32_MIN)) return end();
    unread_.advance_front(has_enough ? SortKey::first_with(next->priority() - 1) : *next);
  }

 private:
  void reach(std::int32_t priority) {
    if (std::exchange(priority_, priority) == priority) return;
    ++priorities_;
    reads_ = 0;
    taken_jobs_.clear();
    full_.reset();
  }

  UnreadRanges unread_;
  PartitionSet partitions_;
  int priorities_ = 0;
  /// The one that it has reached. The members below count within it.
  std::optional<std::int32_t> priority_;
  int reads_ = 0;
  std::map<std::size_t, std::size_t> taken_jobs_;
  PartitionSet full_;
};

}  // namespace jobstream::postgres
