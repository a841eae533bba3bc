// Adds up the replies of one or more sidecars to `status`.
#pragma once

#include <map>
#include <set>
#include <string>

#include "codec/messages/control.hpp"
#include "jobstream/value.hpp"

namespace jobstream::cli {

template <class Number>
struct Finished {
  Number completed = 0;
  Number failed = 0;
};

/// Jobs a second, by job type.
using Throughput = std::map<std::string, Finished<double>>;

/// Measures one sidecar's throughput between its replies.
class ThroughputMeter {
 public:
  /// A type has a figure only if this reply and the last have its counters, and they come from one process. So neither
  /// a restart nor a type that comes back with old counts shows as a jump.
  Throughput measure(Value status, std::optional<std::uint64_t> instance, Instant now);

 private:
  std::map<std::string, Finished<std::uint64_t>> counts_;
  std::optional<std::uint64_t> instance_;
  Instant measured_at_;
};

struct Totals {
  struct JobType {
    /// By gateway and ID, since a worker is registered at every sidecar.
    std::set<std::pair<std::string, std::string>> workers;
    std::uint64_t running = 0;
    std::uint64_t waiting = 0;
    Millis oldest_waiting{};
    /// Waiting jobs, by reason.
    std::map<std::string, std::uint64_t> blocked;
    Finished<std::uint64_t> finished;
    std::optional<Finished<double>> per_second;
  };

  /// What the sidecars have of one control.
  struct SharedControl {
    std::set<std::string> endpoints;
    double per_second = 0;
    /// The first end that any of them has, or 0.
    std::uint64_t until_unix_ms = 0;
    /// Of the one that was set last.
    std::uint64_t set_at_unix_ms = 0;
    std::string by;
  };

  void add(const std::string& endpoint, Value status, const Throughput& throughput);

  std::vector<std::string> endpoints;
  /// How many sidecars did not answer.
  std::size_t missing = 0;
  std::map<std::string, JobType> job_types;
  std::map<codec::ControlId, SharedControl> controls;
  /// Of those that are connected.
  std::map<std::string, std::uint64_t> leases_by_gateway;
};

}  // namespace jobstream::cli
