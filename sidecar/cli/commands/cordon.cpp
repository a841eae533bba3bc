#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/controls.hpp"

namespace jobstream::cli {
namespace {

struct CordonOptions {
  Sidecars sidecars;
  Control control{.kind = Control::Kind::cordon};
};

Command as_cordon_command(CLI::App& command, bool lifts) {
  const auto options = std::make_shared<CordonOptions>();
  options->control.lifted = lifts;
  add_text(command, "GATEWAY", "", "The gateway's name", options->control.name, check_name)->required();
  options->sidecars.add_options(command);
  return {command, "jobstream " + command.get_name() + " gw-1 --connect 127.0.0.1:5570",
          [options] { return change_control(options->sidecars, {options->control}); }};
}

}  // namespace

Command add_cordon_command(CLI::App& program) {
  return as_cordon_command(*program.add_subcommand("cordon", "Give a gateway no new jobs, even after it reconnects"),
                           /*lifts=*/false);
}

Command add_uncordon_command(CLI::App& program) {
  return as_cordon_command(*program.add_subcommand("uncordon", "Give a cordoned gateway jobs again"), /*lifts=*/true);
}

}  // namespace jobstream::cli
