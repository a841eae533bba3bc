#pragma once

#include "sidecar/cli/program.hpp"

namespace jobstream::cli {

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
