// What the system allows this process.
#pragma once

#include <cstddef>
#include <filesystem>

namespace jobstream::runner {

/// Raises the soft limit on open descriptors, which is usually 1,024, to the hard one.
void raise_descriptor_limit();
/// For a child between fork and exec. A program that uses select() breaks beyond the usual limit.
void restore_descriptor_limit();

/// How many processors this process can keep busy, given its affinity and the quotas of its cgroups. At least 1.
std::size_t usable_processors(const std::filesystem::path& root = "/");

}  // namespace jobstream::runner
