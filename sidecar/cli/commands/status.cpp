#include <fmt/format.h>
#include <sys/ioctl.h>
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

/// By endpoint.
using Meters = std::map<std::string, ThroughputMeter>;

/// The totals if there are several sidecars, and then each one's own tables. Only those that answered keep a meter.
std::string describe_sidecars(const std::vector<Sidecars::Answer>& answers, const std::string& space, Meters& meters) {
  Meters earlier_meters = std::exchange(meters, {});
  Totals totals;
  std::string text;
  for (const Sidecars::Answer& answer : answers) {
    if (!answer.error.empty()) ++totals.missing;
    if (!answer.same_as.empty()) text += answer.endpoint + " is the same sidecar as " + answer.same_as + "\n\n";
    if (!answer.counts()) continue;
    const Value status = answer.reply.view();
    ThroughputMeter& meter = meters[answer.endpoint] = std::move(earlier_meters[answer.endpoint]);
    const Throughput throughput = meter.measure(status, answer.instance, answer.answered_at);
    Totals own;
    for (Totals* sum : {&own, &totals}) sum->add(answer.endpoint, status, throughput);
    text += answer.endpoint + ", namespace " + space + "\n\n" + describe_peers(status) + describe_job_types(own);
  }
  const std::size_t answered = totals.endpoints.size();
  if (answered == 0) return "";
  if (answered + totals.missing == 1) return text + describe_controls(totals);
  return fmt::format("Totals of {}{} sidecars, namespace {}\n\n{}{}{}",
                     totals.missing > 0 ? fmt::format("ONLY {} OF ", answered) : "", answered + totals.missing, space,
                     totals.job_types.empty() ? "  no job types\n\n" : describe_job_types(totals),
                     describe_controls(totals), text);
}

/// Cuts off what would scroll the start of `text` out of the terminal, which also shows `other_rows`.
void fit_to_terminal(std::string& text, std::size_t other_rows) {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row <= other_rows) return;
  std::size_t rows = other_rows;
  for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
    rows += 1 + (std::max<std::size_t>(end - start, 1) - 1) / size.ws_col;
    if (rows < size.ws_row) continue;
    text.replace(start, std::string::npos, "(more without --watch)\n");
    return;
  }
}

int status(StatusOptions& options) {
  const bool redraws = options.watch && !options.sidecars.wants_json() && isatty(STDOUT_FILENO) != 0;
  Meters meters;
  while (true) {
    const auto answers = options.sidecars.ask(&bus::OperatorClient::status);
    if (redraws) print("\x1b[H\x1b[2J" + format_unix_ms(unix_now_ms()));
    const int exit_status = options.sidecars.report_together(answers, [&] {
      std::string text = describe_sidecars(answers, options.sidecars.namespace_name(), meters);
      // The time and the cursor take a row each, and an error up to two.
      const std::size_t errors = answers.size() - meters.size();
      if (redraws && answers.size() > 1) fit_to_terminal(text, 2 + 2 * errors);
      return text;
    });
    if (!options.watch) return exit_status;
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

}  // namespace

Command add_status_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("status", "Show backlogs, controls, gateways, streams and workers");
  const auto options = std::make_shared<StatusOptions>();
  add_switch(command, "--watch", "Ask again every second, and show how fast jobs complete and fail", options->watch);
  options->sidecars.add_options(command);
  return {command, "jobstream status --connect 127.0.0.1:5570 --watch", [options] { return status(*options); }};
}

}  // namespace jobstream::cli
