#pragma once

#include <string>

#include "jobstream/value.hpp"

namespace jobstream::cli {

/// A sidecar's reply to `status`, as tables for people to read.
std::string describe_status(Value status);

}  // namespace jobstream::cli
