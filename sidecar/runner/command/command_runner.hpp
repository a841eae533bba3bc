#pragma once

#include <condition_variable>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "sidecar/runner/command/outcome.hpp"
#include "sidecar/runner/runner.hpp"

namespace jobstream::runner {

/// Runs a program for each job, without a shell, on the thread of the job's handler.
class CommandRunner : public Runner {
 public:
  /// Three pipes from the command, a wake-up, and its input or else its exit's descriptor.
  static constexpr std::size_t descriptors_per_job = 5;

  /// Throws std::invalid_argument if the program is sure not to start.
  CommandRunner(std::vector<std::string> command, Options options);

  void start() override { options().set_paused(false); }
  void run(Job job) override;
  void begin_shutdown() override;
  void stop_jobs() override;

 private:
  /// Nothing means that the job goes back. Throws if this worker cannot run the program.
  std::optional<Outcome> run_command(Job& job, const std::stop_token& stop);
  Execution execute(Job& job, std::size_t max_result_bytes, const std::stop_token& stop);
  bool was_ended_by_shutdown(const Execution& execution);
  /// Returns false if it is paused already.
  bool pause();
  void resume_after_pause();

  const std::vector<std::string> command_;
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
