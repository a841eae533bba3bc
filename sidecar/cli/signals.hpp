#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <thread>

namespace jobstream::cli {

/// Blocks SIGTERM, SIGINT and SIGHUP, so that only a SignalWatcher gets them, and ignores SIGPIPE. Call it before any
/// thread starts, since a thread inherits the blocked signals from the one that starts it.
void reserve_signals();

/// Calls back on a thread of its own, which works even when the rest of the process is stuck.
class SignalWatcher {
 public:
  /// `count` is 1 for the first signal. Signals that come within a moment count as one, and SIGHUP only as the first.
  explicit SignalWatcher(std::function<void(int signal, int count)> on_signal);
  SignalWatcher(const SignalWatcher&) = delete;
  SignalWatcher& operator=(const SignalWatcher&) = delete;
  ~SignalWatcher();

 private:
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

/// Exits at once, with the status that a shell gives a process killed by `signal`.
[[noreturn]] void exit_by(int signal);

}  // namespace jobstream::cli
