#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "codec/base/text.hpp"
#include "codec/msgpack/writer.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/sidecars.hpp"
#include "sidecar/cli/terminal.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

struct JobOptions {
  Sidecars sidecars;
  std::string key;
};

/// On a command line, 42 may be the number or the string, so both are looked for.
Variables find_job(bus::OperatorClient& client, const std::string& key) {
  std::vector<Variables> replies{client.find_job(key)};
  std::uint64_t number = 0;
  std::from_chars(key.data(), key.data() + key.size(), number);
  if (std::to_string(number) == key) replies.push_back(client.find_job(number));

  std::vector<codec::Packed> jobs;
  for (const Variables& reply : replies) {
    for (const Value job : reply["jobs"].items()) jobs.push_back({job.msgpack()});
  }
  codec::Buffer merged;
  codec::Writer(merged).put(jobs);
  return Variables().set("jobs", Value(merged.view()));
}

std::string why_it_waits(Value job) {
  const auto why = job["why"].as<std::string>();
  const std::string type = job["job_type"].to_json();
  if (why == "no_worker") return "no worker is registered for the type " + type;
  if (why == "no_worker_for_tenant")
    return "no worker of the type " + type + " serves the tenant " + job["tenant"].to_json();
  if (why == "not_subscribed")
    return "the gateways that could run it have not subscribed; check that they reach the push port";
  if (why == "workers_busy") return "every worker that could run it is busy or paused";
  if (why == "held") return "it is held for a gateway that may still be running it to reclaim it";
  if (why == "last_attempt")
    return "it is on its last attempt, and every gateway with a free slot for it already runs another job's last "
           "attempt";
  if (why == "backing_off") return "workers keep giving it back, so it pauses between tries; look at their logs";
  if (why == "pushes_backed_up")
    return "pushes that are not sent yet take up --job-memory, though a slot is free; look for a slow tap or gateway";
  return "of a reason that this version of jobstream does not know: " + codec::excerpt(why);
}

std::string who_runs_it(Value job) {
  const auto deadline_ms = job["deadline"].as<std::uint64_t>();
  return fmt::format("is running on worker {} of gateway {}, attempt {}, with a lease until {} ({} from now)",
                     job["worker_id"].to_json(), job["gateway"].to_json(), job["attempt"].to_json(),
                     format_unix_ms(deadline_ms),
                     format_age(Millis(deadline_ms - std::min(deadline_ms, unix_now_ms()))));
}

std::string what_it_does(Value job) {
  const auto state = job["state"].as<std::string>();
  if (state == "active") return who_runs_it(job);
  if (state == "unmatched")
    return who_runs_it(job) + ", but its broker's session ended and it has not been offered again";
  if (state == "kept") return "has finished, and its result is kept until its broker offers it again";
  if (state == "waiting")
    return "has waited " + format_age(Millis(job["waiting_ms"].as<std::int64_t>())) + " because " + why_it_waits(job);
  return "is " + codec::printable(state);
}

int job(JobOptions& options) {
  const auto answers = options.sidecars.ask([&](bus::OperatorClient& client) { return find_job(client, options.key); });
  const int exit_status = options.sidecars.report(answers, [&](const Sidecars::Answer& answer) {
    std::string lines;
    for (const Value found : answer.reply["jobs"].items()) {
      lines += fmt::format("{}{}: job {} of type {} from broker {} {}.", lines.empty() ? "" : "\n", answer.endpoint,
                           found["key"].to_json(), found["job_type"].to_json(), found["broker"].to_json(),
                           what_it_does(found));
    }
    if (!lines.empty()) return lines;
    return fmt::format("{}: namespace {} has no job {}; it has finished, or its broker has not offered it.",
                       answer.endpoint, options.sidecars.namespace_name(), codec::printable(options.key));
  });
  const bool found = std::ranges::any_of(
      answers, [](const auto& answer) { return answer.error.empty() && !answer.reply["jobs"].items().empty(); });
  return found ? exit_status : exit_failure;
}

}  // namespace

Command add_job_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("job", "Say who holds a job, or why it waits");
  const auto options = std::make_shared<JobOptions>();
  const auto check_key = [](const std::string& text) { static_cast<void>(Key(text)); };
  add_text(command, "KEY", "", "The job's key", options->key, check_key)->required();
  options->sidecars.add_options(command);
  return {command, "jobstream job order-4711 --connect 127.0.0.1:5570", [options] { return job(*options); }};
}

}  // namespace jobstream::cli
