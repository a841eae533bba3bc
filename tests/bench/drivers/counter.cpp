// A worker for jobs that come from a database, where no producer of ours counts their outcomes.

#include <csignal>
#include <mutex>
#include <string>
#include <vector>

#include "jobstream/gateway.hpp"
#include "tests/bench/drivers/process.hpp"
#include "tests/bench/drivers/roles.hpp"

namespace bench {
namespace {

void announce_handled(const std::vector<std::int64_t>& starts_ns, std::size_t fields) {
  std::string list;
  for (const std::int64_t start_ns : starts_ns) list += (list.empty() ? "" : ",") + std::to_string(start_ns);
  auto tally = jobstream::Variables::from_json(R"({"starts_ns":[)" + list + "]}");
  announce("handled", tally.set("first_ns", starts_ns.front()).set("fields", fields));
}

}  // namespace

void jobstream_counter(const Flags& flags) {
  block_signal(SIGINT);
  block_signal(SIGTERM);
  std::mutex mutex;
  std::size_t jobs = 0;
  std::vector<std::int64_t> starts_ns;
  jobstream::Gateway gateway;
  gateway.add_worker({.job_type = "job-0", .capacity = static_cast<std::uint32_t>(flags.capacity)},
                     [&](jobstream::Job job) {
                       const std::lock_guard held(mutex);
                       if (++jobs == 1 || flags.timed) starts_ns.push_back(now_ns());
                       if (jobs == flags.jobs) announce_handled(starts_ns, job.variables().entries().size());
                       job.complete();
                     });
  gateway.add_sidecar(flags.server);
  announce("ready");
  wait_for_stop();
  quit();
}

}  // namespace bench
