// The chaos test's gateway: squares numbers, and notes every start of a job in a file that survives its death.
//   chaos_gateway NAME HOLD_MS JOURNAL ENDPOINT...
#include "jobstream/gateway.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <thread>
#include <vector>

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv, argv + argc);
  const std::chrono::milliseconds hold(std::stoi(arguments.at(2)));
  const int journal = open(arguments.at(3).c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  const std::string prefix = "start " + std::to_string(getpid()) + ' ';
  const auto square = [journal, prefix](jobstream::Job job) {
    const std::string line = prefix + std::string(job.broker()) + '/' + job.key().to_string() + '\n';
    if (write(journal, line.data(), line.size()) != std::ssize(line)) throw std::runtime_error("cannot note the start");
    // Long enough that every fault finds jobs running.
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    const auto number = job.variables()["n"].as<std::uint64_t>();
    job.complete(jobstream::Variables().set("square", number * number));
  };
  jobstream::Gateway gateway({.name = arguments.at(1)});
  for (std::size_t index = 4; index < arguments.size(); ++index) gateway.add_sidecar(arguments[index]);
  gateway.add_worker({.job_type = "square", .capacity = 16, .properties = {.reclaim = hold}, .auto_extend = true},
                     square);
  gateway.wait();
}
