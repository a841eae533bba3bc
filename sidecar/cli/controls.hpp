// What `pause`, `resume`, `limit`, `cordon` and `uncordon` share.
#pragma once

#include "sidecar/cli/sidecars.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {

/// Sets or lifts a control at every sidecar, and says what became of it at each. Returns the exit status.
int change_control(Sidecars& sidecars, const codec::ControlChange& change);
/// The same for a rate, of which each sidecar that can take it gets an equal share.
int share_rate(Sidecars& sidecars, const std::string& job_type, Rate total);

}  // namespace jobstream::cli
