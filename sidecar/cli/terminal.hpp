// What the commands print. Results go to stdout, and remarks to stderr.
#pragma once

#include <string_view>

#include "jobstream/connection.hpp"

namespace jobstream::cli {

/// Writes `text` and a newline to stdout at once. If that fails the process exits, since its results would be lost.
void print(std::string_view text);
/// Writes one escaped line to stderr.
void print_remark(std::string_view remark);
void print_notice(const Notice& notice);
/// Keeps one line at the bottom of stderr, if that is a terminal. Empty removes it.
void show_progress(std::string_view line);

}  // namespace jobstream::cli
