#pragma once

#include <map>

#include "sidecar/core/model/stats.hpp"

namespace jobstream::server {

using CommandCounts = std::array<core::CountBy<codec::Code>, codec::names<codec::Op>.size()>;

/// The figures that the server keeps beside the core's.
struct ServerCounters {
  CommandCounts commands{};
  std::map<std::string, std::uint64_t, std::less<>> auth_failures_by_reason{};
  std::uint64_t key_reload_failures = 0;
  bool is_key_file_usable = true;
  std::uint64_t connections_refused = 0;
  std::uint64_t log_lines_dropped = 0;
};

/// In Prometheus's text format.
std::string render_metrics(const core::Sample& sample, const ServerCounters& counters);

}  // namespace jobstream::server
