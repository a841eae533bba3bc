// Replies to `status`, as tables for people to read. Each is followed by a blank line, and an empty one is left out.
#pragma once

#include <string>

#include "jobstream/value.hpp"
#include "sidecar/cli/totals.hpp"

namespace jobstream::cli {

/// One sidecar's brokers, gateways, streams and workers.
std::string describe_peers(Value status);
std::string describe_job_types(const Totals& totals);
std::string describe_controls(const Totals& totals);

/// All the tables of one sidecar, without the last blank line.
std::string describe_status(Value status);

}  // namespace jobstream::cli
