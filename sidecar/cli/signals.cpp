#include "sidecar/cli/signals.hpp"

#include <pthread.h>

#include <chrono>

#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

/// A wrapper such as `timeout` passes on a signal that its whole group has just had.
constexpr std::chrono::milliseconds echo_window{400};

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  // `nohup` leaves it ignored, and then it must not stop us.
  struct sigaction hang_up {};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
  return signals;
}

}  // namespace

void reserve_signals() {
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
}

SignalWatcher::SignalWatcher(std::function<void(int signal, int count)> on_signal)
    : thread_([this, callback = std::move(on_signal)] {
        const sigset_t signals = stop_signals();
        int count = 0;
        std::chrono::steady_clock::time_point echo_until;
        for (int signal = 0; sigwait(&signals, &signal) == 0 && !stopping_;) {
          const auto now = std::chrono::steady_clock::now();
          // A terminal that closes asks for no haste.
          if (count > 0 && (now < echo_until || signal == SIGHUP)) continue;
          echo_until = now + echo_window;
          callback(signal, ++count);
        }
      }) {}

SignalWatcher::~SignalWatcher() {
  stopping_ = true;
  pthread_kill(thread_.native_handle(), SIGINT);
  thread_.join();
}

void exit_by(int signal) {
  flush_remarks();
  std::_Exit(128 + signal);
}

}  // namespace jobstream::cli
