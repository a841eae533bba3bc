// What the project's binaries share: commands, help, errors and exit statuses.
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

struct Program {
  std::string name;
  std::string description;
  std::string example;
  /// Each adds its subcommand to the parser.
  std::vector<Command (*)(CLI::App&)> commands;
  /// Sees the arguments before the parser, and may throw std::invalid_argument.
  void (*check_arguments)(const std::vector<std::string>&) = nullptr;
};

/// Returns the exit status.
int run_program(const Program& program, int argc, char** argv);

}  // namespace jobstream::cli
