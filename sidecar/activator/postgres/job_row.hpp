#pragma once

#include <string_view>

#include "sidecar/activator/postgres/unread_ranges.hpp"

namespace jobstream::postgres {

inline constexpr std::size_t max_partitions = 256;

/// One run of one job. A retry keeps the ID, and has another run.
struct RunId {
  std::int64_t job_id = 0;
  std::uint32_t run = 0;
};

/// A row of `jobstream.read_lane`. Its text belongs to the query's result.
struct JobRow {
  /// Such a row only marks a place: where a read stopped short, or where a poll has left a job to be read.
  [[nodiscard]] bool is_marker() const { return variables.empty(); }

  SortKey sort_key{};
  RunId id{};
  std::int32_t partition = 0;
  std::int32_t attempts = 0;
  std::int32_t max_attempts = 0;
  std::string_view concurrency_key{};
  std::uint32_t concurrency_limit = 1;
  /// MessagePack, or empty.
  std::string_view checkpoint{};
  /// JSON.
  std::string_view headers{};
  std::string_view variables{};
};

}  // namespace jobstream::postgres
