#include "sidecar/runner/command/outcome.hpp"

#include <absl/strings/ascii.h>
#include <sys/wait.h>

#include <csignal>

#include "codec/base/limits.hpp"
#include "codec/base/text.hpp"

namespace jobstream::runner {
namespace {

/// A failed command that prints a JSON object may set these fields of its failure.
void apply_fields(Value fields, Failure& failure, const Warn& warn) {
  const auto apply = [&](const char* name, const auto& set) {
    try {
      if (const auto value = fields.find(name); value && value->kind() != Value::Kind::nil) set(*value);
    } catch (const ValueError& error) {
      warn(std::string("its ") + name + " is ignored: " + error.what());
    }
  };
  apply("code", [&](Value value) {
    const std::string code = value.kind() == Value::Kind::integer ? value.to_json() : value.as<std::string>();
    if (!codec::is_label(code)) throw ValueError("it must be " + std::string(codec::label_rule));
    failure.code = code;
  });
  apply("retry_after_ms", [&](Value value) {
    const std::chrono::duration<double, std::milli> pause(value.as<double>());
    if (pause < Millis(0) || pause > codec::max_lease) throw ValueError("it must be from 0 to a year");
    failure.retry_after = std::chrono::ceil<Millis>(pause);
  });
}

Failure failure_of(const Execution& execution, std::size_t max_result_bytes, const Warn& warn) {
  const bool signalled = WIFSIGNALED(execution.status);
  const std::string number = std::to_string(signalled ? WTERMSIG(execution.status) : WEXITSTATUS(execution.status));
  Failure failure{.error = std::string(absl::StripTrailingAsciiWhitespace(execution.errors_tail)),
                  .code = (signalled ? "signal_" : "exit_") + number};
  // A failure that is too large for the sidecar would lose its code and error as well.
  const std::string& output = execution.output;
  const bool fits = execution.output_bytes <= max_result_bytes / 2;
  const std::size_t kept_bytes = std::min({output.size(), max_error_bytes, max_result_bytes / 8});
  failure.variables = fits ? variables_of(output, warn)
                           : variables_of_text(codec::repair_utf8(output.substr(output.size() - kept_bytes)));

  if (execution.ending == Execution::Ending::timed_out) {
    failure.code = "timeout";
    failure.error = "the command ran for longer than --timeout" + (failure.error.empty() ? "" : '\n' + failure.error);
    return failure;
  }
  apply_fields(failure.variables.view(), failure, warn);
  if (failure.error.empty())
    failure.error = (signalled ? "the command was killed by signal " : "the command exited with status ") + number;
  return failure;
}

}  // namespace

Outcome outcome_of(const Execution& execution, std::size_t max_result_bytes, const Warn& warn) {
  const bool flooded = execution.ending == Execution::Ending::flooded;
  if (!flooded && (execution.status != 0 || execution.ending == Execution::Ending::timed_out))
    return failure_of(execution, max_result_bytes, warn);
  if (execution.output_bytes > execution.output.size() || flooded) {
    return Failure{.error = "the command wrote " + std::to_string(execution.output_bytes) +
                            " bytes to stdout, over the sidecar's limit of " + std::to_string(max_result_bytes) +
                            " (--max-job-bytes)",
                   .code = "result_too_large"};
  }
  if (execution.output_is_open)
    warn("a process that the command left behind still holds its stdout; the result is what had come so far");
  return variables_of(execution.output, warn);
}

bool ended_by_stop_signal(const Execution& execution) {
  const int signal = WIFSIGNALED(execution.status) ? WTERMSIG(execution.status) : WEXITSTATUS(execution.status) - 128;
  return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGKILL;
}

}  // namespace jobstream::runner
