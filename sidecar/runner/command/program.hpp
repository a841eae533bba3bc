// Finds the program that a command names, and says what would keep it from starting.
#pragma once

#include <string>

namespace jobstream::runner {

/// The path of a program, found as a shell would. Throws std::invalid_argument.
std::string find_program(const std::string& name);

/// Why the file cannot start, as far as its first line shows, or empty. The kernel's own errors mislead here: it says
/// "No such file or directory" of a script whose interpreter is missing.
std::string find_start_problem(const std::string& path);

}  // namespace jobstream::runner
