// Runs a command once: feeds it, collects what it prints, and stops it when it must.
#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

#include "codec/base/units.hpp"
#include "sidecar/runner/command/process.hpp"

namespace jobstream::runner {

struct Supervision {
  std::string input;
  std::size_t max_result_bytes = 0;
  Instant deadline = never;
  std::stop_token stop;
  std::function<void(std::string_view)> on_error_line;
  /// Gets what the command writes to its progress descriptor, in pieces of any length.
  std::function<void(std::string_view)> on_progress;
};

struct Execution {
  enum class Ending : std::uint8_t { exited, stopped, timed_out, flooded };

  Ending ending = Ending::exited;
  /// As waitpid() gives it.
  int status = 0;
  Instant exited_at;
  /// All of stdout, or its tail if it cannot be a result.
  std::string output;
  /// What was written to stdout, whether or not it was kept.
  std::size_t output_bytes = 0;
  /// The command left a process behind that might have written more.
  bool output_is_open = false;
  std::string errors_tail;
};

/// Returns once the command has exited. If it had to be stopped, all its descendants have ended too.
Execution supervise(Process& process, const Supervision& supervision);

}  // namespace jobstream::runner
