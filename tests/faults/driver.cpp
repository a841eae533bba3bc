// The fault suite's gateway on the C++ library. test_faults.py says what a driver does.
#include <csignal>
#include <filesystem>
#include <iostream>
#include <syncstream>
#include <thread>

#include "jobstream/gateway.hpp"

using namespace std::chrono_literals;

int main(int argc, char** argv) {
  sigset_t terminate{};
  sigaddset(&terminate, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &terminate, nullptr);

  const auto wait_for_gate = [gate = std::filesystem::path(argv[1])](jobstream::Job job) {
    const auto tell = [&](const char* what) {
      std::osyncstream(std::cout) << what << ' ' << job.key().number() << std::endl;
    };
    tell("started");
    while (!job.stop_token().stop_requested() && !exists(gate)) std::this_thread::sleep_for(10ms);
    if (job.stop_token().stop_requested()) tell("stopped");
    job.complete(jobstream::Variables(job.variables()));
  };
  jobstream::Gateway gateway;
  gateway.add_worker({.job_type = "t", .capacity = 2, .properties = {.reclaim = 60s}}, wait_for_gate);
  for (int index = 2; index < argc; ++index) gateway.add_sidecar(argv[index]);

  int received = 0;
  sigwait(&terminate, &received);
  gateway.close(60s);
  gateway.wait();
}
