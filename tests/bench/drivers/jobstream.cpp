// jobstream, through its public client libraries alone.

#include <algorithm>
#include <csignal>
#include <list>
#include <mutex>

#include "jobstream/broker.hpp"
#include "jobstream/gateway.hpp"
#include "tests/bench/drivers/load.hpp"
#include "tests/bench/drivers/process.hpp"
#include "tests/bench/drivers/roles.hpp"
#include "tests/bench/drivers/tally.hpp"

namespace bench {
namespace {

using jobstream::Gateway;
using jobstream::GatewayStreamer;
using jobstream::Job;
using jobstream::Outcome;

std::string job_type(std::size_t index) { return "job-" + std::to_string(index); }

jobstream::Connection connection(const Flags& flags) {
  return {.secret_key_file = flags.secret_key_file, .server_key_file = flags.server_key_file};
}

jobstream::Worker worker(const Flags& flags, std::size_t type_index) {
  return {.job_type = job_type(type_index),
          .capacity = static_cast<std::uint32_t>(flags.capacity),
          .properties = {.fetch_variables = flags.fetched_variables,
                         .reclaim = std::chrono::milliseconds(flags.reclaim_ms)}};
}

/// Reuses one Offer, so each thread needs its own.
class Offers {
 public:
  explicit Offers(const Flags& flags) : offer_{.key = 0, .job_type = job_type(0), .variables = make_variables(flags)} {
    for (std::size_t index = 0; index < flags.types; ++index) job_types_.push_back(job_type(index));
  }

  void send(GatewayStreamer& streamer, Ticket ticket) {
    offer_.key = ticket.key;
    if (job_types_.size() > 1) offer_.job_type = job_types_[ticket.key % job_types_.size()];
    if (ticket.due_ns != 0) set_due_time(offer_.variables, ticket.due_ns);
    if (streamer.offer(offer_) != jobstream::Admission::accepted) fail("an offer was not accepted");
  }

 private:
  jobstream::Offer offer_;
  std::vector<std::string> job_types_;
};

}  // namespace

void jobstream_producer(const Flags& flags) {
  Load load(flags);
  Offers first_offers(flags);
  Offers later_offers(flags);
  GatewayStreamer::Options options{
      .endpoint = flags.server, .connection = connection(flags), .confirms = flags.confirm};
  // The load sets the number in flight, so the client's own limits must stay out of its way.
  options.max_pending_jobs = std::max(options.max_pending_jobs, 2 * flags.in_flight);
  options.max_pending_bytes = std::max(options.max_pending_bytes, 4 * flags.in_flight * flags.value_bytes);
  std::optional<GatewayStreamer> streamer;
  options.on_outcome = [&](const Outcome& outcome) {
    if (outcome.kind != Outcome::Kind::completed) fail("a job did not complete: " + outcome.reason + outcome.error);
    if (flags.confirm) streamer->confirm(outcome);
    if (const auto next = load.finish(outcome.key.number())) later_offers.send(*streamer, *next);
  };
  streamer.emplace(options);
  if (flags.paused) {
    announce("paused");
    wait_for_resume();
  }
  load.run([&] { load.start([&](Ticket ticket) { first_offers.send(*streamer, ticket); }); });
}

void jobstream_worker(const Flags& flags) {
  Tally tally(flags);
  const auto handler = [&tally](Job job) {
    tally.handle(job.variables().msgpack());
    job.complete();
  };
  if (flags.paused) {
    announce("paused");
    wait_for_resume();
  }
  std::list<Gateway> gateways;
  while (gateways.size() < flags.gateways) {
    Gateway& gateway = gateways.emplace_back(connection(flags));
    for (std::size_t index = 0; index < flags.types; ++index) gateway.add_worker(worker(flags, index), handler);
    gateway.add_sidecar(flags.server);
  }
  tally.run();
}

void jobstream_holder(const Flags& flags) {
  block_signal(SIGINT);
  block_signal(SIGTERM);
  std::mutex mutex;
  std::vector<Job> jobs;
  Gateway gateway(connection(flags));
  gateway.add_worker(worker(flags, 0), [&](Job job) {
    const std::lock_guard held(mutex);
    jobs.push_back(std::move(job));
    if (jobs.size() == flags.capacity) announce("full", jobstream::Variables().set("time_ns", now_ns()));
  });
  gateway.add_sidecar(flags.server);
  wait_for_stop();
  const std::lock_guard held(mutex);
  for (Job& job : jobs) job.complete();
}

void jobstream_payload(const Flags& flags) {
  const jobstream::Variables variables = make_variables(flags);
  announce("payload",
           jobstream::Variables().set_binary("msgpack", variables.view().msgpack()).set("json", variables.to_json()));
}

}  // namespace bench
