#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <vector>

namespace jobstream::runner {

/// A child and all its descendants.
///
/// A descendant can leave its process group and session, outlive its parent and clear its environment, and only a
/// privileged process can make a cgroup. But limits are always inherited, and Linux no longer enforces the one on file
/// locks. So a random value of that limit tags the family.
class Family {
 public:
  Family();

  /// For the child, between fork and exec.
  void join() const;
  /// The members that have not exited. This looks at every process, and misses those that changed their user.
  [[nodiscard]] std::vector<pid_t> find_members() const;
  [[nodiscard]] bool has_member(pid_t pid) const;

 private:
  rlim_t tag_;
};

}  // namespace jobstream::runner
