// The environment variables that tell a command of its job.
#pragma once

#include <string>
#include <vector>

#include "jobstream/gateway.hpp"

namespace jobstream::runner {

/// What every command gets: the number of its progress descriptor, and this process's own environment without the
/// variables of any job or trace that it may itself be running for.
std::vector<std::string> common_environment(int progress_fd);
/// Adds the job's variables to `entries`. Throws std::length_error if one is too large.
std::vector<std::string> environment_for(const Job& job, std::vector<std::string> entries);

}  // namespace jobstream::runner
