#include "sidecar/runner/command/command_runner.hpp"

#include <sys/wait.h>

#include "sidecar/runner/command/environment.hpp"
#include "sidecar/runner/command/program.hpp"
#include "sidecar/runner/command/progress.hpp"

namespace jobstream::runner {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Millis first_pause = 100ms;
constexpr Millis longest_pause = 5s;

void require_startable(const std::string& path) {
  if (const std::string problem = find_start_problem(path); !problem.empty()) throw std::runtime_error(problem);
}

/// Throws if the command exited before its own code ran. `env` and the dynamic loader then exit with 126 or 127, but
/// so does a script that did run.
void require_started(const Execution& execution, const std::string& path, const std::string& name) {
  const int status = execution.status;
  if (!WIFEXITED(status) || (WEXITSTATUS(status) != 126 && WEXITSTATUS(status) != 127)) return;
  require_startable(path);
  const std::string& errors = execution.errors_tail;
  if (errors.starts_with(name + ": error while loading shared libraries"))
    throw std::runtime_error(errors.substr(0, errors.find('\n')));
}

}  // namespace

CommandRunner::CommandRunner(std::vector<std::string> command, Options options)
    : Runner(std::move(options)),
      command_(std::move(command)),
      path_(find_program(command_.front())),
      progress_fd_(choose_progress_fd()),
      common_environment_(common_environment(progress_fd_)) {
  if (const std::string problem = find_start_problem(path_); !problem.empty()) throw std::invalid_argument(problem);
}

void CommandRunner::run(Job job) {
  std::stop_source stop;
  const auto request_stop = [&stop] { stop.request_stop(); };
  const std::stop_callback on_revoked(job.stop_token(), request_stop);
  const std::stop_callback on_stop_all(stop_all_.get_token(), request_stop);

  bool must_resume = false;
  {
    const std::shared_lock unreported(reporting_);
    std::optional<Outcome> outcome;
    try {
      outcome = run_command(job, stop.get_token());
    } catch (const std::exception& error) {
      const std::string problem = find_start_problem(path_);
      log(job, "goes back to its queue, and this worker pauses: " + (problem.empty() ? error.what() : problem));
      // Before the job goes back, or it could come right here again.
      must_resume = pause();
    }
    report(std::move(outcome), std::move(job));
  }
  if (must_resume) resume_after_pause();
}

std::optional<Outcome> CommandRunner::run_command(Job& job, const std::stop_token& stop) {
  if (stop.stop_requested()) return std::nullopt;
  const std::size_t max_result_bytes = job.max_result_bytes();
  Execution execution;
  try {
    execution = execute(job, max_result_bytes, stop);
  } catch (const std::length_error& error) {
    return Failure{.error = error.what(), .code = "cannot_run"};
  }
  if (execution.ending == Execution::Ending::stopped) {
    log(job, "is no longer this worker's, and its command was stopped");
    return std::nullopt;
  }
  if (was_ended_by_shutdown(execution)) {
    log(job, "goes back to its queue, because its command was stopped along with this worker");
    return std::nullopt;
  }
  return outcome_of(execution, max_result_bytes, [&](std::string_view warning) { warn(job, warning); });
}

Execution CommandRunner::execute(Job& job, std::size_t max_result_bytes, const std::stop_token& stop) {
  // A look after the exit is not enough, because a broken script may have been mended by then.
  require_startable(path_);
  Process process(path_, command_, environment_for(job, common_environment_), progress_fd_);
  warn_of_json_loss(job);
  const std::string prefix = "job " + job.key().to_string() + ": ";
  ProgressReader progress([&](const Variables& value) { job.progress(value); },
                          [&](std::string_view warning) { warn(job, warning); });
  Execution execution =
      supervise(process, {.input = job.variables().to_json() + '\n',
                          .max_result_bytes = max_result_bytes,
                          .deadline = options().timeout > 0ms ? Clock::now() + options().timeout : never,
                          .stop = stop,
                          .on_error_line = [&](std::string_view line) { options().log(prefix + std::string(line)); },
                          .on_progress = [&](std::string_view piece) { progress.read(piece, Clock::now()); }});
  require_started(execution, path_, command_.front());
  const std::lock_guard lock(mutex_);
  pause_ = 0ms;
  return execution;
}

bool CommandRunner::was_ended_by_shutdown(const Execution& execution) {
  if (execution.status == 0 || execution.ending != Execution::Ending::exited) return false;
  const bool by_signal = ended_by_stop_signal(execution);
  std::unique_lock lock(mutex_);
  if (!shutdown_begun_.wait_for(lock, by_signal ? signal_spread : trapped_signal_lead,
                                [this] { return shutdown_at_ != never; }))
    return false;
  return by_signal || execution.exited_at < shutdown_at_ + signal_spread;
}

bool CommandRunner::pause() {
  const std::lock_guard lock(mutex_);
  options().set_paused(true);
  return !std::exchange(is_paused_, true);
}

void CommandRunner::resume_after_pause() {
  std::unique_lock lock(mutex_);
  pause_ = std::clamp(2 * pause_, first_pause, longest_pause);
  if (shutdown_begun_.wait_for(lock, pause_, [this] { return shutdown_at_ != never; })) return;
  is_paused_ = false;
  options().set_paused(false);
}

void CommandRunner::begin_shutdown() {
  const std::lock_guard lock(mutex_);
  shutdown_at_ = std::min(shutdown_at_, Clock::now());
  shutdown_begun_.notify_all();
}

void CommandRunner::stop_jobs() {
  stop_all_.request_stop();
  const std::lock_guard all_reported(reporting_);
}

}  // namespace jobstream::runner
