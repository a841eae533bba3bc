// Turns what a command did into its job's result or failure.
#pragma once

#include "sidecar/runner/command/execution.hpp"
#include "sidecar/runner/result.hpp"

namespace jobstream::runner {

Outcome outcome_of(const Execution& execution, std::size_t max_result_bytes, const Warn& warn);

/// Whether a signal that stops programs ended the command. A shell says so of its child with 128 plus the number.
bool ended_by_stop_signal(const Execution& execution);

}  // namespace jobstream::runner
