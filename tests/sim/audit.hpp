#pragma once

#include "sidecar/core/core.hpp"

namespace jobstream::sim {

/// Recounts everything that the core keeps count of, and checks every link between its parts. Throws a Violation.
/// Call it after a flush.
void audit(const core::Core& core);

/// Also checks that the core has nothing but its permanent namespaces.
void audit_empty(const core::Core& core);

}  // namespace jobstream::sim
