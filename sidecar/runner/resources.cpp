#include "sidecar/runner/resources.hpp"

#include <absl/strings/str_split.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <optional>
#include <vector>

namespace jobstream::runner {
namespace {

namespace fs = std::filesystem;

std::optional<rlimit> inherited_descriptor_limit;

/// The quota of one cgroup in processors, rounded up. Without one, version 2 says "max" and version 1 says -1.
std::size_t quota_of(const fs::path& cgroup) {
  std::int64_t quota_us = 0;
  std::int64_t period_us = 0;
  std::ifstream(cgroup / "cpu.max") >> quota_us >> period_us;
  std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota_us;
  std::ifstream(cgroup / "cpu.cfs_period_us") >> period_us;
  return quota_us > 0 && period_us > 0 ? static_cast<std::size_t>((quota_us - 1) / period_us + 1) : SIZE_MAX;
}

/// A parent's quota binds too. Going up also finds a container's own cgroup where that is mounted as the root.
std::size_t lowest_quota(fs::path folder, const fs::path& cgroup) {
  std::size_t lowest = quota_of(folder);
  for (const fs::path& name : cgroup.relative_path()) lowest = std::min(lowest, quota_of(folder /= name));
  return lowest;
}

}  // namespace

void raise_descriptor_limit() {
  rlimit& inherited = inherited_descriptor_limit.emplace();
  getrlimit(RLIMIT_NOFILE, &inherited);
  const rlimit raised{inherited.rlim_max, inherited.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);
}

void restore_descriptor_limit() {
  if (inherited_descriptor_limit) setrlimit(RLIMIT_NOFILE, &*inherited_descriptor_limit);
}

std::size_t usable_processors(const fs::path& root) {
  std::array<cpu_set_t, 8> allowed{};  // Linux supports 8,192 processors, and one set holds 1,024
  sched_getaffinity(0, sizeof allowed, allowed.data());
  auto count = static_cast<std::size_t>(CPU_COUNT_S(sizeof allowed, allowed.data()));

  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // A line is ID:CONTROLLERS:PATH. Version 2 names no controllers, and version 1 mounts each list under its name.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3) count = std::min(count, lowest_quota(root / "sys/fs/cgroup" / fields[1], fields[2]));
  }
  return std::max<std::size_t>(count, 1);
}

}  // namespace jobstream::runner
