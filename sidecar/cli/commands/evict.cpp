#include <fmt/format.h>

#include <algorithm>

#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/sidecars.hpp"

namespace jobstream::cli {
namespace {

struct EvictOptions {
  Sidecars sidecars;
  std::string gateway;
  std::string epoch;
};

bool was_evicted(const Sidecars::Answer& answer) { return answer.reply.view().get_or("evicted", false); }

int evict(EvictOptions& options) {
  const auto answers = options.sidecars.ask([&](bus::OperatorClient& client) {
    return client.evict(options.gateway,
                        options.epoch.empty() ? std::nullopt : std::optional<std::string_view>(options.epoch));
  });
  const int exit_status = options.sidecars.report(answers, [&](const Sidecars::Answer& answer) {
    if (!was_evicted(answer)) {
      return fmt::format("{}: there is no gateway {}{}.", answer.endpoint, options.gateway,
                         options.epoch.empty() ? "" : " with that epoch");
    }
    return fmt::format("{}: evicted gateway {}; workers removed: {}.", answer.endpoint, options.gateway,
                       answer.reply["removed"].as<std::uint64_t>());
  });
  return std::ranges::any_of(answers, was_evicted) ? exit_status : exit_failure;
}

}  // namespace

Command add_evict_command(CLI::App& program) {
  CLI::App& command =
      *program.add_subcommand("evict", "End a gateway's session, so that its jobs move; a live gateway connects again");
  const auto options = std::make_shared<EvictOptions>();
  add_text(command, "GATEWAY", "", "The gateway's name", options->gateway, check_name)->required();
  add_text(command, "--epoch", "EPOCH", "Only if its session has this epoch", options->epoch, check_name);
  options->sidecars.add_options(command);
  return {command, "jobstream evict gw-1 --connect 127.0.0.1:5570", [options] { return evict(*options); }};
}

}  // namespace jobstream::cli
