#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/sidecars.hpp"

namespace jobstream::cli {
namespace {

int drain(Sidecars& sidecars) {
  const auto answers = sidecars.ask([](bus::OperatorClient& client) {
    client.drain();
    return Variables().set("drained", true);
  });
  return sidecars.report(answers, [](const Sidecars::Answer& answer) { return answer.endpoint + ": drained."; });
}

}  // namespace

Command add_drain_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("drain", "Shut a sidecar down gracefully, and return once that is over");
  const auto sidecars = std::make_shared<Sidecars>();
  sidecars->add_options(command);
  return {command, "jobstream drain --connect 127.0.0.1:5570", [sidecars] { return drain(*sidecars); }};
}

}  // namespace jobstream::cli
