#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "codec/base/units.hpp"
#include "sidecar/activator/postgres/sweep.hpp"

namespace jobstream::postgres {

inline std::size_t room_in(std::size_t limit, std::size_t taken) { return limit - std::min(limit, taken); }

/// Counts jobs by priority, so that less urgent ones never keep a job out.
class Load {
 public:
  void add(std::int32_t priority, std::size_t jobs);
  void remove(std::int32_t priority, std::size_t jobs);
  [[nodiscard]] std::size_t jobs() const { return jobs_; }
  [[nodiscard]] std::size_t at_least_as_urgent_as(std::int32_t priority) const;
  /// It must have a job.
  [[nodiscard]] std::int32_t highest_priority() const { return by_priority_.rbegin()->first; }

 private:
  std::map<std::int32_t, std::size_t> by_priority_;
  std::size_t jobs_ = 0;
};

/// The pending jobs of one type and tenant: where the unread ones may be, and how many more may be read.
///
/// A lane is read in order, until its window of jobs that could run is full. A concurrency key with a long line would
/// fill any window with jobs that cannot. So such a key is *split off*: the lane's reads skip it, and it has unread
/// ranges and a small window of its own until it has caught up.
///
/// A *reader* is whatever has unread ranges: the lane itself, whose name is empty, a key that is split off, or the
/// sweep. Each `key` below is a concurrency key, and is empty for a job without one.
class Lane {
 public:
  /// The window of a lane that no worker serves.
  static constexpr std::size_t min_window_jobs = 64;
  /// The most that a lane's speed adds to its window.
  static constexpr std::size_t max_speed_window_jobs = 8192;
  /// How many of a key's jobs are read beyond its limit.
  static constexpr std::size_t key_window_jobs = 32;

  /// The reader of the lane's Sweep. No key has this name.
  static constexpr std::string_view sweeper = "\1";

  /// What sets the size of the windows.
  struct Conditions {
    /// Absent if no worker serves the lane.
    std::optional<std::size_t> slots{};
    /// They then hold only what could start soon.
    bool is_memory_tight = false;
    Instant now{};
  };

  enum class Fit : std::uint8_t { fits, window_is_full, key_is_split_off, is_passed_over };

  /// `key`, if it is split off, and otherwise the lane's own reader.
  [[nodiscard]] std::string_view reader_of(std::string_view key) const;
  [[nodiscard]] const std::set<std::string, std::less<>>& split_keys() const { return split_keys_; }
  [[nodiscard]] const UnreadRanges& unread(std::string_view reader) const;
  [[nodiscard]] bool is_idle() const { return jobs_ == 0 && !has_unread(); }
  [[nodiscard]] const PartitionSet& swept_partitions() const { return sweep_.partitions(); }

  void mark_unread(std::string_view reader, Range range);
  /// Says how far the front range was read: to just before `next`, or else to its end.
  void on_read(std::string_view reader, std::optional<SortKey> next);

  /// How many jobs to read from the front range. It is 0 until a read is worth its round trip.
  [[nodiscard]] std::size_t jobs_to_read(std::string_view reader, Conditions conditions) const;
  /// Whether a job that `reader` has read may be offered. Its key is split off if that is what keeps it out.
  Fit fit(std::string_view reader, const JobRow& row, Conditions conditions);

  void add(std::string_view key, std::uint32_t limit, std::int32_t priority);
  void remove(std::string_view key, std::int32_t priority);
  void count_finish(Instant now);
  /// Makes room for a whole window beside the jobs that it has now, until as many have finished.
  void allow_another_window() { extra_window_jobs_ = runnable_.jobs(); }
  /// The sweep waits until a worker serves the lane, and ends when no job is left unread.
  void start_sweep(const PartitionSet& partitions);
  void on_partition_lost(std::int32_t partition) { sweep_.leave_out(partition); }

 private:
  struct KeyLine {
    Load load;
    std::size_t limit = 1;
    /// Empty unless the key is split off.
    UnreadRanges unread;
  };
  using KeyLines = std::map<std::string, KeyLine, std::less<>>;

  [[nodiscard]] std::size_t window_jobs(Conditions conditions) const;
  [[nodiscard]] std::size_t recent_finishes(Instant now) const;
  [[nodiscard]] static std::size_t room_of(const KeyLine& line, std::int32_t priority, Conditions conditions);
  [[nodiscard]] bool has_unread() const { return !unread_.empty() || !split_keys_.empty(); }
  template <class Change>
  void change_line(KeyLines::iterator line, Change change);

  UnreadRanges unread_;
  /// The jobs in flight, without those that wait for their key.
  Load runnable_;
  std::size_t jobs_ = 0;
  KeyLines lines_;
  Sweep sweep_;
  std::set<std::string, std::less<>> split_keys_;
  std::size_t extra_window_jobs_ = 0;
  /// A count that halves as time passes, as it was at that instant.
  std::size_t finishes_ = 0;
  Instant finishes_halved_at_{};
};

}  // namespace jobstream::postgres
