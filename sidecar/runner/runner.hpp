#pragma once

#include <functional>
#include <optional>

#include "codec/base/units.hpp"
#include "jobstream/gateway.hpp"
#include "sidecar/runner/result.hpp"

namespace jobstream::runner {

/// Hands each job to another program, and completes or fails the job by what that does.
/// Trouble that is this worker's own fails no job: the job goes back to its queue, and the worker pauses.
class Runner {
 public:
  struct Options {
    /// Zero sets no limit.
    Millis timeout{};
    /// Gets one sentence at a time, from several threads at once.
    std::function<void(std::string_view)> log;
    /// Stops the flow of jobs, or lets it go on.
    std::function<void(bool is_paused)> set_paused;
  };

  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  /// Call it once the worker exists, which is paused until the runner is ready for jobs.
  virtual void start() = 0;
  /// The worker's handler.
  virtual void run(Job job) = 0;
  /// Notes that this process has been told to stop. The same signal may have reached the other program.
  virtual void begin_shutdown() = 0;
  /// Stops the running jobs, and returns once they have been given back. It starts no more, and leaves the worker be.
  virtual void stop_jobs() = 0;

 protected:
  /// A supervisor signals one process after another, in any order. A program that fails this close to our own signal
  /// is taken to have had one too.
  static constexpr Millis signal_spread{500};
  /// Any failure that such a signal could have caused waits for ours, so this one is short.
  static constexpr Millis trapped_signal_lead{20};

  explicit Runner(Options options) : options_(std::move(options)) {}

  [[nodiscard]] const Options& options() const { return options_; }
  /// Without an outcome, the job goes back.
  void report(std::optional<Outcome> outcome, Job job) const;
  void log(const Job& job, const std::string& remark) const;
  void warn(const Job& job, std::string_view warning) const;
  void warn_of_json_loss(const Job& job) const;

 private:
  const Options options_;
};

}  // namespace jobstream::runner
