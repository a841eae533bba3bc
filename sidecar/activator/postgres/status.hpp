#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "sidecar/activator/postgres/database.hpp"
#include "sidecar/server/log.hpp"

namespace jobstream::postgres {

struct Backlog {
  std::string job_type;
  std::int64_t due = 0;
  std::int64_t scheduled = 0;
};

/// What a pod's threads tell its probes, metrics and log.
class Status {
 public:
  /// `task` completes "cannot".
  void on_database_error(std::string_view task, const DatabaseError& error) {
    ++database_errors;
    const std::scoped_lock lock(mutex_);
    if (error_lines_.allows_line())
      log::write(log::Level::warn, "cannot {}, and will try again: {}", task, error.what());
  }

  void set_backlog(std::vector<Backlog> backlog) {
    const std::scoped_lock lock(mutex_);
    backlog_ = std::move(backlog);
  }
  [[nodiscard]] std::vector<Backlog> backlog() const {
    const std::scoped_lock lock(mutex_);
    return backlog_;
  }

  std::atomic<bool> is_database_up = false;
  std::atomic<bool> is_sidecar_up = false;
  std::atomic<Instant> lease_ends_at{};
  /// When the thread that reads jobs last began a turn.
  std::atomic<Instant> reader_turned_at = never;
  std::atomic<std::size_t> partitions = 0;
  std::atomic<std::size_t> partitions_held = 0;
  std::atomic<std::size_t> jobs_in_flight = 0;
  std::atomic<std::uint64_t> database_errors = 0;
  /// By Verdict::Kind.
  std::array<std::atomic<std::uint64_t>, 4> outcomes{};

 private:
  mutable std::mutex mutex_;
  log::Throttle error_lines_;
  std::vector<Backlog> backlog_;
};

}  // namespace jobstream::postgres
