#include <absl/strings/match.h>

#include "codec/base/limits.hpp"
#include "codec/base/text.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/controls.hpp"

namespace jobstream::cli {
namespace {

struct LimitOptions {
  Sidecars sidecars;
  std::string job_type;
  std::optional<Rate> rate;
};

std::optional<Rate> parse_limit(const std::string& text) {
  if (absl::EqualsIgnoreCase(text, "none")) return std::nullopt;
  const Rate rate = text == "0" ? Rate() : parse_rate(text);
  if (rate.per_second == 0)
    throw std::invalid_argument("to start no jobs, use `jobstream pause`; to remove the limit, use `--rate none`");
  if (!codec::is_rate(rate.per_second))
    throw std::invalid_argument(codec::excerpt(text) + ", in jobs a second, is not " + std::string(codec::rate_rule));
  return rate;
}

int limit(LimitOptions& options) {
  if (options.rate) return share_rate(options.sidecars, options.job_type, *options.rate);
  return change_control(options.sidecars, {{.kind = Control::Kind::rate, .name = options.job_type, .lifted = true}});
}

}  // namespace

Command add_limit_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("limit", "Limit how fast the jobs of a type start");
  const auto options = std::make_shared<LimitOptions>();
  add_text(command, "TYPE", "", "The job type", options->job_type, check_label)->required();
  add_value(command, "--rate", "RATE", "For all the sidecars together, such as 10/s, 0.5/s, 100/m or 1000/h; or none",
            [&rate = options->rate](const std::string& text) { rate = parse_limit(text); })
      ->required();
  options->sidecars.add_options(command);
  return {command, "jobstream limit charge --rate 10/s --connect 127.0.0.1:5570",
          [options] { return limit(*options); }};
}

}  // namespace jobstream::cli
