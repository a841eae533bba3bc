#pragma once

#include "sidecar/activator/postgres/context.hpp"
#include "sidecar/activator/postgres/waiting.hpp"

namespace jobstream::postgres {

/// The slow work that no job waits for: removing finished rows, and counting the backlog for the metrics.
void keep_house(Context& context, const StopFlag& stop);

}  // namespace jobstream::postgres
