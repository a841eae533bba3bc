#include "codec/base/limits.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/controls.hpp"

namespace jobstream::cli {
namespace {

struct PauseOptions {
  Sidecars sidecars;
  std::string job_type;
  /// 0 means until it is resumed.
  Millis duration{};
};

int pause_type(PauseOptions& options) {
  codec::ControlChange change{{.kind = Control::Kind::pause, .name = options.job_type}};
  if (options.duration > Millis(0)) change.duration = options.duration;
  return change_control(options.sidecars, change);
}

int resume_type(PauseOptions& options) {
  return change_control(options.sidecars, {{.kind = Control::Kind::pause, .name = options.job_type, .lifted = true}});
}

}  // namespace

Command add_pause_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("pause", "Start no more jobs of a type; running ones finish");
  const auto options = std::make_shared<PauseOptions>();
  add_text(command, "TYPE", "", "The job type", options->job_type, check_label)->required();
  add_duration(command, "--for", "End the pause after this time", options->duration, Millis(1), codec::max_pause)
      ->default_str("until it is resumed");
  options->sidecars.add_options(command);
  return {command, "jobstream pause charge --for 10m --connect 127.0.0.1:5570",
          [options] { return pause_type(*options); }};
}

Command add_resume_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("resume", "End a job type's pause");
  const auto options = std::make_shared<PauseOptions>();
  add_text(command, "TYPE", "", "The job type", options->job_type, check_label)->required();
  options->sidecars.add_options(command);
  return {command, "jobstream resume charge --connect 127.0.0.1:5570", [options] { return resume_type(*options); }};
}

}  // namespace jobstream::cli
