#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "bus/zmq/descriptor.hpp"
#include "jobstream/broker.hpp"

namespace jobstream::activator {

/// Outcomes that wait to be printed, in order. Jobs that have been offered end whether or not anyone reads, so what is
/// beyond a budget waits in an unnamed file in $TMPDIR, or in memory after all if that cannot be written.
/// Any thread may call any method.
class OutcomeSpool {
 public:
  explicit OutcomeSpool(std::size_t budget_bytes) : budget_bytes_(budget_bytes) {}

  /// Never waits for the reader. The checkpoint is not printed, and so not kept.
  void push(const Outcome& outcome);
  /// Waits for the next outcome. Returns nothing once it is closed and empty.
  std::optional<Outcome> take();
  /// Waits until the outcomes are within the budget.
  void wait_for_room();
  void close();

 private:
  struct Entry {
    Outcome outcome;
    /// Of its variables, error and code. They follow each other in the file, if the outcome lacks them.
    std::array<std::size_t, 3> part_bytes{};
    std::optional<off_t> file_offset{};

    [[nodiscard]] std::size_t payload_bytes() const { return part_bytes[0] + part_bytes[1] + part_bytes[2]; }
  };

  /// Returns where it put them, or nothing if that failed.
  std::optional<off_t> append_to_file(std::span<const std::string_view> parts);
  void read_back(Entry& entry) const;

  std::size_t budget_bytes_;
  std::mutex mutex_;
  std::condition_variable has_entry_;
  std::condition_variable has_room_;
  std::deque<Entry> entries_;
  /// In memory and in the file together.
  std::size_t waiting_bytes_ = 0;
  bus::Descriptor file_;
  off_t file_bytes_ = 0;
  std::size_t entries_in_file_ = 0;
  bool closed_ = false;
};

}  // namespace jobstream::activator
