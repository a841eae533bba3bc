// Turns a command's stdout, or the body of a service's response, into a job's result.
#pragma once

#include <functional>
#include <string_view>
#include <variant>

#include "codec/base/units.hpp"
#include "jobstream/gateway.hpp"

namespace jobstream::runner {

/// How much of what a program has said goes into a failure's error.
inline constexpr std::size_t max_error_bytes = 2 * kibibyte;
/// JSON takes more room than the MessagePack that it becomes, above all when it is indented.
inline constexpr std::size_t max_json_expansion = 4;

using Outcome = std::variant<Variables, Failure>;
/// Gets a sentence for whatever does not reach the broker as it was meant.
using Warn = std::function<void(std::string_view)>;

/// Whether the text opens as a JSON object does.
bool starts_like_object(std::string_view output);
/// A JSON object as it is, and anything else as variables_of_text() has it.
Variables variables_of(std::string_view output, const Warn& warn);
/// `{"stdout": output}`, or nothing if there is no output.
Variables variables_of_text(std::string_view output);
/// A map with one entry: a string if `text` is UTF-8, and otherwise binary.
Variables wrap_text(std::string_view name, std::string_view text);

}  // namespace jobstream::runner
