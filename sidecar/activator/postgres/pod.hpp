#pragma once

#include "sidecar/activator/postgres/options.hpp"
#include "sidecar/activator/postgres/status.hpp"
#include "sidecar/activator/postgres/waiting.hpp"

namespace jobstream::postgres {

/// Serves a share of the database's partitions until `stop` is set. It waits out any outage, and throws only if the
/// schema does not fit, or if the database or the sidecar refuses this pod.
void run_pod(const Options& options, Status& status, const StopFlag& stop);

}  // namespace jobstream::postgres
