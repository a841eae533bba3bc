#pragma once

#include "sidecar/activator/postgres/job_row.hpp"
#include "sidecar/activator/postgres/result.hpp"

namespace jobstream::postgres {

inline constexpr int job_column_count = 11;

/// From the first columns of a result, which are those of `jobstream.read_lane`.
inline JobRow job_row_at(const Result& result, int row) {
  return {.sort_key = SortKey(result.at(row, 0).bytes()),
          .id = {result.at(row, 1).bigint(), static_cast<std::uint32_t>(result.at(row, 3).integer())},
          .partition = result.at(row, 2).integer(),
          .attempts = result.at(row, 4).integer(),
          .max_attempts = result.at(row, 5).integer(),
          .concurrency_key = result.at(row, 6).bytes(),
          .concurrency_limit = static_cast<std::uint32_t>(result.at(row, 7).integer()),
          .checkpoint = result.at(row, 8).bytes(),
          .headers = result.at(row, 9).bytes(),
          .variables = result.at(row, 10).bytes()};
}

}  // namespace jobstream::postgres
