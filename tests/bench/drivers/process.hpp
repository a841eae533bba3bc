#pragma once

#include <cstdint>
#include <string_view>

#include "jobstream/value.hpp"

namespace bench {

inline constexpr std::int64_t ns_per_ms = 1'000'000;

/// CLOCK_MONOTONIC, which all processes of a machine share.
std::int64_t now_ns();
void sleep_until(std::int64_t time_ns);
/// The time that all threads of a process have run. 0 is this process.
std::int64_t cpu_ns(int pid);

/// Prints one JSON line at once.
void announce(std::string_view event, jobstream::Variables fields = {});
/// Ends the process from any thread. It skips destructors, since library threads are still in their callbacks.
[[noreturn]] void quit();
[[noreturn]] void fail(std::string_view problem);

/// Call before any thread starts, so that only the two waits below see their signals.
void block_signal(int number);
/// Waits for SIGUSR1.
void wait_for_resume();
/// Waits for SIGINT or SIGTERM.
void wait_for_stop();

}  // namespace bench
