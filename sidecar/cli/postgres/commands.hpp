// The commands of `jobstream-postgres`.
#pragma once

#include "sidecar/cli/program.hpp"

namespace jobstream::cli {

void add_database_option(CLI::App& command, std::string& url);

Command add_migrate_command(CLI::App& program);
Command add_run_command(CLI::App& program);

}  // namespace jobstream::cli
