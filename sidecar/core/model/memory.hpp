#pragma once

#include <cstddef>

namespace jobstream::core {

struct JobMemory {
  /// What counts towards --job-memory.
  [[nodiscard]] std::size_t total_bytes() const {
    return offered_bytes + unoffered_bytes + results_bytes + receipts_bytes + events_bytes;
  }

  /// Offered jobs, and their queues.
  std::size_t offered_bytes = 0;
  /// Running and held jobs that have no offer.
  std::size_t unoffered_bytes = 0;
  /// Finished jobs.
  std::size_t results_bytes = 0;
  /// Results that await their broker's confirmation.
  std::size_t receipts_bytes = 0;
  /// Events that are not sent yet.
  std::size_t events_bytes = 0;
  /// Tombstones have a limit of their own, so that they neither crowd out jobs nor vanish when memory is full.
  std::size_t tombstones_bytes = 0;
};

}  // namespace jobstream::core
