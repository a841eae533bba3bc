#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace jobstream {

inline constexpr std::string_view default_tenant = "<default>";

/// How a worker's jobs are activated. Workers of one gateway with equal job type and properties are one stream.
struct Properties {
  /// How long a job may run before its lease is revoked.
  std::chrono::milliseconds lease = std::chrono::minutes(5);
  std::string worker_name{};
  /// The variables to push. Empty means all.
  std::vector<std::string> fetch_variables{};
  /// The tenants to serve. Empty means the default tenant.
  std::vector<std::string> tenants{};
  /// How long the jobs of a broken session wait for this gateway to come back before another may have them.
  /// It is also how long a killed gateway's jobs wait. The default grows with each job; see Worker::reclaim_grows.
  std::chrono::milliseconds reclaim = std::chrono::milliseconds(20);
  /// Serves every tenant, in turns. `tenants` must then be empty.
  bool all_tenants = false;

  friend bool operator==(const Properties&, const Properties&) = default;
};

}  // namespace jobstream
