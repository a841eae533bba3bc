#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "tests/bench/drivers/flags.hpp"
#include "tests/bench/drivers/payload.hpp"

namespace bench {

/// The part of a producer that all systems share: when to offer, what counts, and the measured window.
class Load {
 public:
  using Send = std::function<void(Ticket)>;

  explicit Load(const Flags& flags) : flags_(flags) {}

  /// Sends the jobs that no final event calls for: the first ones in flight, or all of a steady rate.
  void start(const Send& send);
  /// Counts a final event, and returns the job to offer in its place. One thread at a time may call it.
  std::optional<Ticket> finish(std::uint64_t key);
  /// Runs `drive` on a thread, measures, waits for every final event, prints the result and ends the process.
  [[noreturn]] void run(const std::function<void()>& drive);

 private:
  struct Reading {
    std::int64_t time_ns = 0;
    std::uint64_t finished = 0;
    std::int64_t own_cpu_ns = 0;
    std::vector<std::int64_t> watched_cpu_ns{};
  };

  Ticket issue(std::int64_t due_ns);
  Ticket issue_now();
  void pace(const Send& send);
  [[nodiscard]] Reading read() const;
  jobstream::Variables measure();

  const Flags& flags_;
  std::atomic<bool> measuring_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> started_ = false;
  std::atomic<std::uint64_t> offered_ = 0;
  std::atomic<std::uint64_t> finished_ = 0;
  std::uint64_t finished_key_sum_ = 0;
};

}  // namespace bench
