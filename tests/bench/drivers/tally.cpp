#include "tests/bench/drivers/tally.hpp"

#include <algorithm>
#include <csignal>

#include "tests/bench/drivers/payload.hpp"
#include "tests/bench/drivers/process.hpp"

namespace bench {

Tally::Tally(const Flags& flags) : timed_(flags.timed) {
  block_signal(SIGINT);
  block_signal(SIGTERM);
  // Growing inside the window would show in the tail.
  if (timed_) latencies_ns_.reserve(std::size_t{1} << 22U);
}

void Tally::handle(std::string_view variables) {
  if (const std::int64_t due_ns = timed_ ? due_time_of(variables) : 0; due_ns != 0) {
    const std::int64_t latency_ns = now_ns() - due_ns;
    const std::lock_guard held(mutex_);
    latencies_ns_.push_back(latency_ns);
  }
  ++jobs_;
  payload_bytes_ += variables.size();
}

void Tally::run() {
  announce("ready");
  wait_for_stop();
  jobstream::Variables result;
  result.set("jobs", jobs_.load()).set("payload_bytes", payload_bytes_.load());
  const std::lock_guard held(mutex_);
  if (!latencies_ns_.empty()) {
    std::ranges::sort(latencies_ns_);
    const auto percentile_ns = [this](std::size_t percent) {
      return latencies_ns_[(latencies_ns_.size() * percent + 99) / 100 - 1];
    };
    result.set("timed_jobs", latencies_ns_.size()).set("p50_ns", percentile_ns(50)).set("p99_ns", percentile_ns(99));
    result.set("longest_ns", latencies_ns_.back());
  }
  announce("done", result);
  quit();
}

}  // namespace bench
