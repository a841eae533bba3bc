#include "tests/bench/drivers/process.hpp"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <initializer_list>

namespace bench {
namespace {

constexpr std::int64_t ns_per_s = 1'000'000'000;

std::int64_t read_ns(clockid_t clock) {
  timespec time{};
  if (clock_gettime(clock, &time) != 0) fail("cannot read a clock");
  return time.tv_sec * ns_per_s + time.tv_nsec;
}

sigset_t set_of(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

void wait_for(const sigset_t& set) {
  int received = 0;
  sigwait(&set, &received);
}

}  // namespace

std::int64_t now_ns() { return read_ns(CLOCK_MONOTONIC); }

void sleep_until(std::int64_t time_ns) {
  const timespec time{.tv_sec = time_ns / ns_per_s, .tv_nsec = time_ns % ns_per_s};
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, nullptr) == EINTR) continue;
}

std::int64_t cpu_ns(int pid) {
  clockid_t clock{};
  if (clock_getcpuclockid(pid, &clock) != 0) fail("there is no process " + std::to_string(pid));
  return read_ns(clock);
}

void announce(std::string_view event, jobstream::Variables fields) {
  std::puts(fields.set("event", event).to_json().c_str());
  std::fflush(stdout);
}

void quit() { std::_Exit(EXIT_SUCCESS); }

void fail(std::string_view problem) {
  std::fprintf(stderr, "jobstream-bench: %s\n", std::string(problem).c_str());
  std::_Exit(EXIT_FAILURE);
}

void block_signal(int number) {
  const sigset_t set = set_of({number});
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

void wait_for_resume() { wait_for(set_of({SIGUSR1})); }

void wait_for_stop() { wait_for(set_of({SIGINT, SIGTERM})); }

}  // namespace bench
