// The chaos test's gateway: squares numbers, and notes every start of a job in a file that survives its death.
//   chaos_gateway ENDPOINT NAME STARTS_FILE
#include "jobstream/gateway.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <thread>
#include <vector>

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv, argv + argc);
  const int starts = open(arguments.at(3).c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  jobstream::Gateway gateway({.name = arguments.at(2)});
  gateway.add_sidecar(arguments.at(1));
  gateway.add_worker({.job_type = "square", .capacity = 16, .auto_extend = true}, [starts](jobstream::Job job) {
    const std::string line = job.key().to_string() + '\n';
    if (write(starts, line.data(), line.size()) != std::ssize(line)) throw std::runtime_error("cannot note the start");
    // Long enough that every fault finds jobs running.
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    const auto number = job.variables()["n"].as<std::uint64_t>();
    job.complete(jobstream::Variables().set("square", number * number));
  });
  gateway.wait();
}
