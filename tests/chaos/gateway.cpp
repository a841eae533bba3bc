// The chaos tests' gateway: squares numbers, and notes every start and end of a job in a file that survives its death.
// A job may set `sleep_ms`, and ask for a number of `failures` first. SIGTERM closes the gateway gracefully.
//   chaos_gateway NAME HOLD_MS JOURNAL ENDPOINT...
#include "jobstream/gateway.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <vector>

namespace {

// Long enough that every fault finds jobs running.
constexpr std::uint64_t default_sleep_ms = 3;

void note(int journal, std::string_view kind, const jobstream::Job& job) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string line = std::string(kind) + ' ' + std::to_string(getpid()) + ' ' + std::string(job.broker()) + '/' +
                           job.key().to_string() + ' ' + std::to_string(now.count()) + '\n';
  if (write(journal, line.data(), line.size()) != std::ssize(line))
    throw std::runtime_error("cannot write the journal");
}

std::uint64_t number_or(jobstream::Value map, std::string_view name, std::uint64_t otherwise) {
  const auto found = map.find(name);
  return found ? found->as<std::uint64_t>() : otherwise;
}

void square(int journal, jobstream::Job job) {
  note(journal, "start", job);
  std::this_thread::sleep_for(std::chrono::milliseconds(number_or(job.variables(), "sleep_ms", default_sleep_ms)));
  note(journal, "end", job);
  // A retry may run in another process, so only the checkpoint can count the failures.
  const std::uint64_t failures = number_or(job.checkpoint(), "failures", 0);
  if (failures < number_or(job.variables(), "failures", 0)) {
    job.progress(jobstream::Variables().set("failures", failures + 1));
    job.fail({.error = "the job asked to fail"});
    return;
  }
  const auto number = job.variables()["n"].as<std::uint64_t>();
  job.complete(jobstream::Variables().set("square", number * number));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv, argv + argc);
  const std::chrono::milliseconds hold(std::stoi(arguments.at(2)));
  const int journal = open(arguments.at(3).c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

  // Before any thread starts, so that all of them inherit the mask.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  jobstream::Gateway gateway({.name = arguments.at(1)});
  for (std::size_t index = 4; index < arguments.size(); ++index) gateway.add_sidecar(arguments[index]);
  gateway.add_worker(
      {.job_type = "square", .capacity = 16, .properties = {.reclaim = hold, .all_tenants = true}, .auto_extend = true},
      [journal](jobstream::Job job) { square(journal, std::move(job)); });
  std::thread([&] {
    int number = 0;
    sigwait(&stop_signals, &number);
    gateway.close();
  }).detach();
  gateway.wait();
}
