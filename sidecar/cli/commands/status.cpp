#include <unistd.h>

#include <thread>

#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/sidecars.hpp"
#include "sidecar/cli/status_tables.hpp"
#include "sidecar/cli/terminal.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

struct StatusOptions {
  Sidecars sidecars;
  bool watch = false;
};

int status(StatusOptions& options) {
  const bool redraws = options.watch && !options.sidecars.wants_json() && isatty(STDOUT_FILENO) != 0;
  while (true) {
    const auto answers = options.sidecars.ask(&bus::OperatorClient::status);
    if (redraws) print("\x1b[H\x1b[2J" + format_unix_ms(unix_now_ms()));
    const int exit_status = options.sidecars.report(answers, [&](const Sidecars::Answer& answer) {
      return answer.endpoint + ", namespace " + options.sidecars.namespace_name() + "\n\n" +
             describe_status(answer.reply.view());
    });
    if (!options.watch) return exit_status;
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

}  // namespace

Command add_status_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("status", "Show gateways, streams, workers and backlogs");
  const auto options = std::make_shared<StatusOptions>();
  add_switch(command, "--watch", "Ask again every second", options->watch);
  options->sidecars.add_options(command);
  return {command, "jobstream status --connect 127.0.0.1:5570 --watch", [options] { return status(*options); }};
}

}  // namespace jobstream::cli
