#include "tests/bench/drivers/load.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <thread>

#include "tests/bench/drivers/process.hpp"

namespace bench {
namespace {

/// Polls, so that a final event costs no notification. Nothing polls while the window is slept through.
void wait_until(const std::function<bool()>& condition) {
  while (!condition()) sleep_until(now_ns() + ns_per_ms);
}

void sleep_for(std::size_t duration_ms) { sleep_until(now_ns() + static_cast<std::int64_t>(duration_ms) * ns_per_ms); }

}  // namespace

Ticket Load::issue(std::int64_t due_ns) { return {.key = ++offered_, .due_ns = measuring_ ? due_ns : 0}; }

Ticket Load::issue_now() { return issue(flags_.timed ? now_ns() : 0); }

void Load::start(const Send& send) {
  if (flags_.jobs_per_s > 0) {
    pace(send);
  } else {
    for (std::size_t left = flags_.jobs > 0 ? flags_.jobs : flags_.in_flight; left > 0; --left) send(issue_now());
  }
  started_ = true;
}

// A late producer catches up without sleeping, and its lateness counts against the system that held it up.
void Load::pace(const Send& send) {
  // The default slack would add up to 50 µs to every system's figure. This changes it for the calling thread alone.
  prctl(PR_SET_TIMERSLACK, 1UL);
  const std::int64_t first_ns = now_ns();
  for (std::size_t sent = 0; !stopping_; ++sent) {
    const std::int64_t due_ns = first_ns + static_cast<std::int64_t>(sent * 1'000'000'000 / flags_.jobs_per_s);
    if (due_ns > now_ns()) sleep_until(due_ns);
    send(issue(flags_.timed ? due_ns : 0));
  }
}

std::optional<Ticket> Load::finish(std::uint64_t key) {
  // The next job is issued first, so that the two counts are equal only at the very end.
  std::optional<Ticket> next;
  if (flags_.jobs_per_s == 0 && flags_.jobs == 0 && !stopping_) next = issue_now();
  finished_key_sum_ += key;
  ++finished_;
  return next;
}

Load::Reading Load::read() const {
  Reading reading{.time_ns = now_ns(), .finished = finished_, .own_cpu_ns = cpu_ns(0)};
  for (const int pid : flags_.watched_pids) reading.watched_cpu_ns.push_back(cpu_ns(pid));
  return reading;
}

jobstream::Variables Load::measure() {
  // The first jobs start threads and grow buffers, which takes seconds with a thousand gateways.
  const std::size_t first_jobs = flags_.jobs_per_s > 0 ? 1 : 2 * std::min<std::size_t>(flags_.in_flight, 4096);
  wait_until([&] { return finished_ >= first_jobs; });
  sleep_for(flags_.warm_up_ms);
  announce("measuring");
  measuring_ = true;
  const Reading first = read();
  sleep_for(flags_.window_ms);
  // A short window on a busy machine could otherwise hold no job.
  wait_until([&] { return finished_ > first.finished + 1; });
  const Reading last = read();
  stopping_ = true;

  jobstream::Variables cpu_ns_by_pid;
  for (std::size_t index = 0; index < flags_.watched_pids.size(); ++index) {
    cpu_ns_by_pid.set(std::to_string(flags_.watched_pids[index]),
                      last.watched_cpu_ns[index] - first.watched_cpu_ns[index]);
  }
  const std::uint64_t jobs = last.finished - first.finished;
  const std::int64_t window_ns = last.time_ns - first.time_ns;
  return jobstream::Variables()
      .set("jobs_per_s", 1e9 * static_cast<double>(jobs) / static_cast<double>(window_ns))
      .set("window_jobs", jobs)
      .set("window_ns", window_ns)
      .set("own_cpu_ns", last.own_cpu_ns - first.own_cpu_ns)
      .set("cpu_ns_by_pid", cpu_ns_by_pid);
}

void Load::run(const std::function<void()>& drive) {
  std::thread(drive).detach();
  jobstream::Variables result = flags_.jobs > 0 ? jobstream::Variables() : measure();
  wait_until([this] {
    if (!started_) return false;
    const std::uint64_t finished = finished_;
    return finished >= offered_;
  });
  const std::uint64_t offered = offered_;
  if (finished_ != offered || finished_key_sum_ != offered * (offered + 1) / 2)
    fail("the final events do not match the jobs offered");
  announce("done", result.set("jobs", offered).set("payload_bytes", make_variables(flags_).view().msgpack().size()));
  quit();
}

}  // namespace bench
