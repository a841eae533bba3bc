// Runs sidecars, brokers and gateways through seeded faults, and checks the guarantees after every step.
//   simulate FIRST [COUNT]   runs that many seeds
//   simulate SEED --trace    replays one, and narrates it
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "codec/base/marks.hpp"
#include "tests/sim/simulation.hpp"

namespace jobstream::sim {
namespace {

std::string last_words;

/// A crash of the code under test must tell its seed too.
void say_last_words(int signal) {
  const ssize_t written = write(STDERR_FILENO, last_words.data(), last_words.size());
  _exit(written < 0 ? 1 : 128 + signal);
}

/// So many seeds must reach every marked branch. Fewer may miss the rare ones.
constexpr std::uint64_t seeds_to_reach_all_marks = 1000;

bool reached_all_marks() {
  bool reached_all = true;
  for (const Mark* each = Mark::first; each != nullptr; each = each->next) {
    if (each->reached) continue;
    std::cout << "no seed reached this branch: " << each->name << '\n';
    reached_all = false;
  }
  return reached_all;
}

int simulate(const std::vector<std::string>& arguments) {
  const bool trace = arguments.size() == 3 && arguments[2] == "--trace";
  const auto is_number = [](const std::string& text) {
    return !text.empty() && text.size() < 20 && text.find_first_not_of("0123456789") == std::string::npos;
  };
  if (arguments.size() < 2 || arguments.size() > 3 || !is_number(arguments[1]) ||
      !(trace || is_number(arguments.back()))) {
    std::cerr << "usage: simulate FIRST_SEED [COUNT], or simulate SEED --trace\n";
    return 2;
  }
  const std::uint64_t first = std::stoull(arguments[1]);
  const std::uint64_t count = arguments.size() == 3 && !trace ? std::stoull(arguments[2]) : 1;
  std::signal(SIGABRT, say_last_words);
#ifndef __SANITIZE_ADDRESS__  // it has more to say of these, and then aborts
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) std::signal(signal, say_last_words);
#endif
  Totals totals;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    last_words = "seed " + std::to_string(seed) + " crashed\n";
    Simulation simulation(seed, trace);
    try {
      simulation.run(totals);
    } catch (const std::exception& error) {
      std::cout << "seed " << seed << " fails at " << simulation.elapsed_ms() << " ms: " << error.what()
                << "\nreplay it: " << arguments[0] << ' ' << seed << " --trace\n";
      return 1;
    }
  }
  if (count >= seeds_to_reach_all_marks && !reached_all_marks()) return 1;
  std::cout << count << " seeds passed: " << totals.jobs << " jobs, " << totals.executions << " executions, "
            << totals.faults << " faults, " << totals.steps << " steps, digest " << totals.digest << '\n';
  return 0;
}

}  // namespace
}  // namespace jobstream::sim

int main(int argc, char** argv) { return jobstream::sim::simulate({argv, argv + argc}); }
