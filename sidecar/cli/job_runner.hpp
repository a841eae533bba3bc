#pragma once

#include <vector>

#include "jobstream/gateway.hpp"

namespace jobstream::cli {

/// A handler that runs a program for each job, without a shell, and reports what came of it.
class JobRunner {
 public:
  /// Throws std::invalid_argument if there is no such program.
  explicit JobRunner(std::vector<std::string> command);

  void operator()(Job job) const;

 private:
  [[nodiscard]] std::vector<std::string> environment_for(const Job& job) const;

  std::vector<std::string> command_;
  std::string path_;
  std::vector<std::string> inherited_environment_;
};

}  // namespace jobstream::cli
