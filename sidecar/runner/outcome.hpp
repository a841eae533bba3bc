// Turns what a command did into its job's result or failure.
#pragma once

#include <variant>

#include "jobstream/gateway.hpp"
#include "sidecar/runner/execution.hpp"

namespace jobstream::runner {

using Outcome = std::variant<Variables, Failure>;

/// `warn` gets a sentence for whatever the command printed that does not reach the broker as it was meant.
Outcome outcome_of(const Execution& execution, std::size_t max_result_bytes,
                   const std::function<void(std::string_view)>& warn);

/// A map with one entry: a string if `text` is UTF-8, and otherwise binary.
Variables wrap_text(std::string_view name, std::string_view text);

/// Whether a signal that stops programs ended the command. A shell says so of its child with 128 plus the number.
bool ended_by_stop_signal(const Execution& execution);

}  // namespace jobstream::runner
