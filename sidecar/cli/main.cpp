#include "sidecar/cli/commands/commands.hpp"

int main(int argc, char** argv) {
  using namespace jobstream::cli;
  return run_program(
      {.name = "jobstream",
       .description = "A sidecar that pushes a broker's jobs to the workers of gateways.",
       .example = "jobstream demo",
       .commands = {add_serve_command, add_activate_command, add_work_command, add_tap_command, add_status_command,
                    add_job_command, add_pause_command, add_resume_command, add_limit_command, add_cancel_command,
                    add_cordon_command, add_uncordon_command, add_evict_command, add_drain_command, add_keygen_command,
                    add_completion_command, add_demo_command}},
      argc, argv);
}
