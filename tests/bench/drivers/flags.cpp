#include "tests/bench/drivers/flags.hpp"

#include <charconv>
#include <map>
#include <stdexcept>

#include "jobstream/properties.hpp"

namespace bench {

const char* const usage = R"(Usage: jobstream-bench SYSTEM ROLE [FLAGS]

  jobstream  producer | worker | holder   with `jobstream serve`; a holder keeps its jobs until it is stopped
  jobstream  counter                      a worker that reports after --jobs handlers; with --timed, each start
  jobstream  filler | drainer             a filler offers --jobs at once; a drainer takes them after SIGUSR1
  jobstream  burster | mover | sleeper    with several sidecars; the first two offer jobs that a sleeper sleeps through
  jobstream  payload                      prints the variables that a producer sends, as MessagePack and as JSON
  nats       producer | worker            with `nats-server`
  jetstream  producer | worker            with `nats-server -js`
  redis      producer | worker            with `redis-server`
  relay      producer | worker | server

Start the server, the worker, then the producer. Each prints JSON lines. A worker reports on SIGINT or SIGTERM.

  --server HOST:PORT    The server (default: that system's usual port on 127.0.0.1)
  --also HOST:PORT      One more sidecar for a burster, mover or sleeper; may be repeated
  --push HOST:PORT      The relay's push socket (default: 127.0.0.1:5581)
  --timed               Measure offer-to-handler times; give it to the producer and the worker
  --send-asap           NATS: write each message at once
  --paused              jobstream: wait for SIGUSR1 before offering or taking jobs
  --types N             jobstream: the job types; a gateway has one worker for each (default: 1)
  --secret-key FILE, --server-key FILE    jobstream: use CURVE
Producer:
  --shape value|fields  One value, or twelve fields of the same encoded size (default: value)
  --value-bytes N       (default: 256)
  --in-flight N         Offer a job whenever fewer than this have no final event (default: 4096)
  --jobs-per-s N        Offer at a steady rate instead; not for redis or relay
  --jobs N              Offer this many at once instead, and measure nothing
  --warm-up-ms N        (default: 200)
  --window-ms N         The time measured (default: 1000)
  --watch PID           Report this process's CPU time over the window; may be repeated
  --confirm             jobstream: confirm each outcome
Burster, which offers for --window-ms:
  --seed N              Chooses the bursts (default: 0)
  --long-job-ms N       One job in ten takes this long, and the others 50 ms (default: 2000)
Filler and drainer, which need the same values:
  --group-by priority|key|tenant    What the jobs differ in (default: priority)
  --groups N            How many values of that they get, at random by --seed (default: 1, the plain case)
Mover:
  --moves N             How often its partition goes to the next sidecar (default: 20)
Worker, or sleeper for the first two:
  --capacity N          not for nats or relay: the jobs that a worker may hold (default: 4096)
  --gateways N          The gateways in this process, or their like for nats and redis (default: 1).
                        A producer for redis takes the number in the whole fleet.
  --fetch NAME          jobstream: fetch only this variable; may be repeated
  --reclaim-ms N        jobstream: Properties::reclaim (default: the library's)
)";

namespace {

std::size_t to_number(const std::string& flag, std::string_view text) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) throw std::invalid_argument(flag + " needs a whole number");
  return number;
}

}  // namespace

Flags::Flags(std::span<char*> words) : reclaim_ms(static_cast<std::size_t>(jobstream::Properties().reclaim.count())) {
  const std::map<std::string, bool*> toggles{
      {"--timed", &timed}, {"--paused", &paused}, {"--send-asap", &send_asap}, {"--confirm", &confirm}};
  const std::map<std::string, std::string*> texts{{"--server", &server},
                                                  {"--push", &push},
                                                  {"--shape", &shape},
                                                  {"--group-by", &group_by},
                                                  {"--secret-key", &secret_key_file},
                                                  {"--server-key", &server_key_file}};
  const std::map<std::string, std::size_t*> numbers{{"--value-bytes", &value_bytes},
                                                    {"--in-flight", &in_flight},
                                                    {"--jobs-per-s", &jobs_per_s},
                                                    {"--jobs", &jobs},
                                                    {"--warm-up-ms", &warm_up_ms},
                                                    {"--window-ms", &window_ms},
                                                    {"--capacity", &capacity},
                                                    {"--types", &types},
                                                    {"--gateways", &gateways},
                                                    {"--reclaim-ms", &reclaim_ms},
                                                    {"--seed", &seed},
                                                    {"--groups", &groups},
                                                    {"--long-job-ms", &long_job_ms},
                                                    {"--moves", &moves}};

  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string flag = *word;
    const auto value = [&] {
      if (++word == words.end()) throw std::invalid_argument(flag + " needs a value");
      return std::string(*word);
    };
    if (toggles.contains(flag)) {
      *toggles.at(flag) = true;
    } else if (texts.contains(flag)) {
      *texts.at(flag) = value();
    } else if (numbers.contains(flag)) {
      *numbers.at(flag) = to_number(flag, value());
    } else if (flag == "--watch") {
      watched_pids.push_back(static_cast<int>(to_number(flag, value())));
    } else if (flag == "--also") {
      more_servers.push_back(value());
    } else if (flag == "--fetch") {
      fetched_variables.push_back(value());
    } else {
      throw std::invalid_argument("there is no flag " + flag);
    }
  }
  if (shape != "value" && shape != "fields") throw std::invalid_argument("--shape must be value or fields");
  if (group_by != "priority" && group_by != "key" && group_by != "tenant")
    throw std::invalid_argument("--group-by must be priority, key or tenant");
  if (value_bytes < 256) throw std::invalid_argument("--value-bytes must be at least 256");
  if (in_flight == 0 || types == 0 || groups == 0)
    throw std::invalid_argument("--in-flight, --types and --groups must be above 0");
}

}  // namespace bench
