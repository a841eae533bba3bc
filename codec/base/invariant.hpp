#pragma once

#include <cstdio>
#include <cstdlib>

namespace jobstream {

[[noreturn, gnu::cold, gnu::noinline]] inline void break_invariant(const char* rule) {
  std::fprintf(stderr, "jobstream: broken invariant: %s\n", rule);
  std::abort();
}

/// Ends the process if a rule of the code itself is broken, in release builds too. Every party recovers from a crash,
/// while going on with a wrong record could lose a job.
inline void invariant(bool is_true, const char* rule) {
  if (!is_true) break_invariant(rule);
}

}  // namespace jobstream
