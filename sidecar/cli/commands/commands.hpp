#pragma once

#include "sidecar/cli/exit_status.hpp"
#include "sidecar/cli/options.hpp"

namespace jobstream::cli {

struct Command {
  /// The CLI11 subcommand, which has the command's name and options.
  CLI::App& parser;
  std::string example;
  /// Runs after parsing, and returns the exit status. std::invalid_argument means bad input, and any other exception a
  /// failure.
  std::function<int()> run;
  /// Receives the arguments after `--`, if the command runs another program.
  std::vector<std::string>* program_arguments = nullptr;
};

// Each adds its subcommand to `program`.
Command add_activate_command(CLI::App& program);
Command add_cancel_command(CLI::App& program);
Command add_completion_command(CLI::App& program);
Command add_cordon_command(CLI::App& program);
Command add_demo_command(CLI::App& program);
Command add_drain_command(CLI::App& program);
Command add_evict_command(CLI::App& program);
Command add_job_command(CLI::App& program);
Command add_keygen_command(CLI::App& program);
Command add_limit_command(CLI::App& program);
Command add_pause_command(CLI::App& program);
Command add_resume_command(CLI::App& program);
Command add_serve_command(CLI::App& program);
Command add_status_command(CLI::App& program);
Command add_tap_command(CLI::App& program);
Command add_uncordon_command(CLI::App& program);
Command add_work_command(CLI::App& program);

}  // namespace jobstream::cli
