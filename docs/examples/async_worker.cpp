// A gateway for slow jobs: it serves several sidecars, finishes jobs on other threads, stops revoked ones, and closes
// gracefully on SIGTERM. Usage: async_worker SIDECAR...
#include <condition_variable>
#include <csignal>
#include <iostream>
#include <jobstream/gateway.hpp>
#include <mutex>
#include <thread>

namespace {

using namespace std::chrono_literals;

/// Stands for any slow work that can be interrupted. Returns false if it was.
bool sleep_unless_stopped(std::chrono::milliseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

void start_sleeping(jobstream::Job job) {
  // Read before the move: an exception fails the job on the handler's thread, but ends the process on one of ours.
  const std::chrono::milliseconds duration(job.variables()["sleep_ms"].as<std::uint32_t>());
  std::clog << "a job sleeps for " + std::to_string(duration.count()) + " ms\n";
  std::thread([duration, job = std::move(job)]() mutable {
    if (sleep_unless_stopped(duration, job.stop_token())) {
      job.complete();
    } else {
      job.release();  // frees the slot
    }
  }).detach();
}

}  // namespace

int main(int argc, char** argv) {
  // Before the gateway starts its threads, which inherit the mask.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  jobstream::Gateway gateway(
      {.on_notice = [](const jobstream::Notice& notice) { std::clog << notice.message << '\n'; }});
  gateway.add_worker({.job_type = "sleep", .capacity = 2, .properties = {.lease = 30s}, .auto_extend = true},
                     start_sleeping);
  for (int index = 1; index < argc; ++index) gateway.add_sidecar(argv[index]);

  int received = 0;
  sigwait(&stop_signals, &received);
  gateway.close(10s);
  gateway.wait();
}
