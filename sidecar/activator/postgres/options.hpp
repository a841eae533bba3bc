#pragma once

#include "sidecar/activator/postgres/verdict.hpp"

namespace jobstream::postgres {

struct Options {
  /// Empty if libpq's variables say everything.
  std::string database_url;
  std::string endpoint;
  /// Its name is the pod's. The brokers are named after their partitions.
  Connection connection;
  RetryPolicy retry;
  Millis retention = std::chrono::days(7);
  Millis poll_interval{100};
  Millis partition_lease = std::chrono::seconds(5);
  Millis join_delay{0};
  std::size_t job_memory_bytes = 128 * mebibyte;
};

/// What a pod learns from its database when it starts.
struct Identity {
  /// A UUID for this process.
  std::string activator_id;
  /// What the name of each of this database's brokers starts with.
  std::string broker_prefix;
};

}  // namespace jobstream::postgres
