#include <absl/strings/str_join.h>

#include <algorithm>

#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/job_search.hpp"
#include "sidecar/cli/job_story.hpp"
#include "sidecar/cli/sidecars.hpp"

namespace jobstream::cli {
namespace {

struct JobOptions {
  Sidecars sidecars;
  std::string key;
};

int job(JobOptions& options) {
  const std::vector<Key> keys = keys_spelt(options.key);
  const auto answers = options.sidecars.ask([&](bus::OperatorClient& client) { return find_jobs(client, keys); });
  const int exit_status = options.sidecars.report(answers, [&](const Sidecars::Answer& answer) {
    std::vector<std::string> lines;
    for (const Value found : answer.reply["jobs"].items()) lines.push_back(describe_job(found));
    const std::string when = lines.empty() ? "" : "earlier, ";
    for (const Value ended : items_at(answer.reply.view(), "recent")) lines.push_back(when + describe_end(ended));
    if (lines.empty()) lines.push_back(describe_absence(options.sidecars.namespace_name(), options.key));
    return answer.endpoint + ": " + absl::StrJoin(lines, '\n' + answer.endpoint + ": ");
  });
  const bool found = std::ranges::any_of(
      answers, [](const auto& answer) { return answer.error.empty() && !answer.reply["jobs"].items().empty(); });
  return found ? exit_status : exit_failure;
}

}  // namespace

Command add_job_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("job", "Say who holds a job, why it waits, or how it ended");
  const auto options = std::make_shared<JobOptions>();
  add_text(command, "KEY", "", "The job's key", options->key, check_key)->required();
  options->sidecars.add_options(command);
  return {command, "jobstream job order-4711 --connect 127.0.0.1:5570", [options] { return job(*options); }};
}

}  // namespace jobstream::cli
