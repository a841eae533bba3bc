// The items of a reply to `find_job`, in sentences.
#pragma once

#include <string>

#include "jobstream/value.hpp"

namespace jobstream::cli {

/// By its key, its type and its broker.
std::string name_job(Value job);
/// An item of `jobs`: who runs it, or why it waits.
std::string describe_job(Value job);
/// An item of `recent`.
std::string describe_end(Value job);
/// For a reply that has neither.
std::string describe_absence(std::string_view namespace_name, std::string_view key);

}  // namespace jobstream::cli
