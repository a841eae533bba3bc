// Small files that people edit, such as settings and keys.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace jobstream::codec {

/// Throws std::invalid_argument that names the path.
std::string read_small_file(const std::string& path);
/// The lines of a file's bytes as UTF-8, without the blanks around them. Throws LineError.
std::vector<std::string> trimmed_lines(std::string_view bytes);

}  // namespace jobstream::codec
