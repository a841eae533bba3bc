#pragma once

#include "sidecar/cli/settings.hpp"

namespace jobstream::test {

/// Some of the flags of `jobstream serve`, of each kind that the settings' readers treat differently.
inline const std::vector<cli::SettingName> setting_names{{"listen", true}, {"namespace", true}, {"push"},
                                                         {"job-memory"},   {"max-workers"},     {"heartbeat-interval"},
                                                         {"log-level"},    {"config"}};

}  // namespace jobstream::test
