#pragma once

#include "sidecar/activator/postgres/context.hpp"
#include "sidecar/activator/postgres/waiting.hpp"

namespace jobstream::postgres {

/// The slow work that no job waits for: removing finished rows, counting the backlog for the metrics, and ending
/// transactions that a dead pod has left open.
void keep_house(Context& context, const StopFlag& stop);

}  // namespace jobstream::postgres
