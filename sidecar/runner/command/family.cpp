#include "sidecar/runner/command/family.hpp"

#include <absl/strings/numbers.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <string>

namespace jobstream::runner {
namespace {

/// An orphan stays a zombie for good under an init that does not reap.
bool is_zombie(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat, '\0');
  // The state follows the name, which is in parentheses and may hold anything.
  const std::size_t name_end = stat.rfind(')');
  return name_end != std::string::npos && stat.compare(name_end, 3, ") Z") == 0;
}

rlim_t random_tag() {
  std::random_device random;
  // Large, in case something does take it for a limit, and far from RLIM_INFINITY.
  return std::uniform_int_distribution<rlim_t>(RLIM_INFINITY / 8, RLIM_INFINITY / 4)(random);
}

}  // namespace

Family::Family() : tag_(random_tag()) {}

void Family::join() const {
  const rlimit tagged{tag_, RLIM_INFINITY};
  setrlimit(RLIMIT_LOCKS, &tagged);
}

std::vector<pid_t> Family::find_members() const {
  std::vector<pid_t> members;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error); entry != end(entry); entry.increment(error)) {
    if (pid_t pid = 0; absl::SimpleAtoi(entry->path().filename().native(), &pid) && has_member(pid))
      members.push_back(pid);
  }
  return members;
}

bool Family::has_member(pid_t pid) const {
  rlimit limit{};
  return prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) == 0 && limit.rlim_cur == tag_ && !is_zombie(pid);
}

}  // namespace jobstream::runner
