#pragma once

#include <functional>
#include <vector>

#include "jobstream/gateway.hpp"

namespace jobstream::runner {

/// A handler that runs a program for each job, without a shell, and completes or fails the job by its exit status.
class JobRunner {
 public:
  /// Gets a sentence for each job that fails or is stopped. It is called from several threads at once.
  using Log = std::function<void(std::string_view)>;

  /// Throws std::invalid_argument if there is no such program.
  JobRunner(std::vector<std::string> command, Log log);

  void operator()(Job job) const;

 private:
  [[nodiscard]] std::vector<std::string> environment_for(const Job& job) const;

  std::vector<std::string> command_;
  std::string path_;
  std::vector<std::string> inherited_environment_;
  Log log_;
};

}  // namespace jobstream::runner
