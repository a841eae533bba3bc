#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "jobstream/gateway.hpp"
#include "sidecar/runner/outcome.hpp"

namespace jobstream::runner {

/// Runs a program for each job, without a shell, and completes or fails the job by what the program does.
/// Trouble that is this worker's own fails no job: the job goes back to its queue.
class JobRunner {
 public:
  /// Three pipes from the command, a wake-up, and its input or else its exit's descriptor.
  static constexpr std::size_t descriptors_per_command = 5;

  struct Options {
    std::vector<std::string> command;
    /// Zero sets no limit.
    Millis timeout{};
    /// Gets one sentence at a time, from several threads at once.
    std::function<void(std::string_view)> log;
    /// Stops the flow of jobs, or lets it go on.
    std::function<void(bool is_paused)> set_paused;
  };

  /// Throws std::invalid_argument if the program is sure not to start.
  explicit JobRunner(Options options);

  /// A worker's handler.
  void run(Job job);

  /// Notes that this process has been told to stop. The same signal may have reached its commands.
  void begin_shutdown();
  /// Stops the running commands, and returns once their jobs have been given back.
  void stop_commands();

 private:
  /// Nothing means that the job goes back. Throws if this worker cannot run the program.
  std::optional<Outcome> run_command(Job& job, const std::stop_token& stop);
  Execution execute(Job& job, std::size_t max_result_bytes, const std::stop_token& stop);
  bool was_ended_by_shutdown(const Execution& execution);
  /// Returns false if it is paused already.
  bool pause();
  void resume_after_pause();
  void report(std::optional<Outcome> outcome, Job job) const;
  void log(const Job& job, const std::string& remark) const;
  void warn(const Job& job, std::string_view warning) const;

  const Options options_;
  const std::string path_;
  const int progress_fd_;
  const std::vector<std::string> common_environment_;
  std::stop_source stop_all_;
  /// Shared by the running jobs, until they are reported.
  std::shared_mutex reporting_;

  std::mutex mutex_;
  std::condition_variable shutdown_begun_;
  Instant shutdown_at_ = never;
  bool is_paused_ = false;
  /// Grows while no command starts.
  Millis pause_{};
};

}  // namespace jobstream::runner
