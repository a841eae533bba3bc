// The table `jobstream.controls`.
#pragma once

#include "jobstream/control.hpp"
#include "sidecar/activator/postgres/database.hpp"

namespace jobstream::postgres {

/// Its one value changes whenever a control does, since a control's time only rises.
inline constexpr const char* select_controls_digest = "SELECT sum(set_at_unix_ms)::text FROM jobstream.controls";

std::vector<Control> load_controls(Database& database);
void store_control(Database& database, const Control& control);

}  // namespace jobstream::postgres
