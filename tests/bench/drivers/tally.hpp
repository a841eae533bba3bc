#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <vector>

#include "tests/bench/drivers/flags.hpp"

namespace bench {

/// The part of a worker that all systems share: the handler, and what it saw.
class Tally {
 public:
  /// Create it before any thread starts.
  explicit Tally(const Flags& flags);

  /// Any thread may call it. Call it before the reply, so that a finished producer means a complete tally.
  void handle(std::string_view variables);
  /// Announces that the worker is ready. On SIGINT or SIGTERM it prints the tally and ends the process.
  [[noreturn]] void run();

 private:
  bool timed_;
  std::atomic<std::uint64_t> jobs_ = 0;
  std::atomic<std::uint64_t> payload_bytes_ = 0;
  std::mutex mutex_;
  std::vector<std::int64_t> latencies_ns_;
};

}  // namespace bench
