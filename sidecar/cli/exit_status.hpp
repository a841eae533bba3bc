#pragma once

namespace jobstream::cli {

inline constexpr int exit_failure = 1;
inline constexpr int exit_bad_input = 2;

}  // namespace jobstream::cli
