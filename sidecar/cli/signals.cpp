#include "sidecar/cli/signals.hpp"

#include <pthread.h>

namespace jobstream::cli {
namespace {

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

}  // namespace

void reserve_signals() {
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // A parent may have left it ignored, and then no child's exit status could be read.
  std::signal(SIGCHLD, SIG_DFL);
}

SignalWatcher::SignalWatcher(std::function<void(int signal, int count)> on_signal)
    : thread_([this, callback = std::move(on_signal)] {
        const sigset_t signals = stop_signals();
        int count = 0;
        for (int signal = 0; sigwait(&signals, &signal) == 0 && !stopping_;) callback(signal, ++count);
      }) {}

SignalWatcher::~SignalWatcher() {
  stopping_ = true;
  pthread_kill(thread_.native_handle(), SIGINT);
  thread_.join();
}

void exit_by(int signal) { std::_Exit(128 + signal); }

}  // namespace jobstream::cli
