#pragma once

#include "codec/messages/protocol.hpp"

namespace jobstream::core {

/// The settings of `jobstream serve` that the core obeys, with their defaults.
struct Limits {
  Millis heartbeat_interval = std::chrono::seconds(1);
  Millis heartbeat_timeout = std::chrono::seconds(5);
  Millis reclaim_window = std::chrono::seconds(10);
  Millis result_retention = std::chrono::minutes(5);
  Millis drain_timeout = std::chrono::seconds(20);
  std::size_t max_attempts = 5;
  std::size_t max_job_bytes = 4 * mebibyte;
  std::size_t max_message_bytes = 16 * mebibyte;
  std::size_t job_memory_bytes = 256 * mebibyte;
  std::size_t max_sessions = 4096;
  std::size_t max_workers = 262'144;
  std::size_t max_namespaces = 1024;

  // These two have no flag.
  Millis tombstone_lifetime = std::chrono::minutes(5);
  /// How long a gateway whose subscription has ended may go without a report, if its command connection stays open.
  Millis last_report_timeout = std::chrono::milliseconds(250);
};

}  // namespace jobstream::core
