#include "sidecar/cli/monitoring.hpp"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

/// `choices` are in the order of Enum.
template <class Enum>
void add_enum(CLI::App& command, const std::string& name, const std::string& help, Enum& target,
              const std::vector<std::string>& choices) {
  const auto read = [=, &target](const std::string& value) {
    target = static_cast<Enum>(find_choice(absl::EqualsIgnoreCase(value, "warning") ? "warn" : value, choices));
  };
  add_choice(command, name, help, choices, read)->default_str(choices[static_cast<std::size_t>(target)]);
}

}  // namespace

void add_log_options(CLI::App& command, LogOptions& options) {
  add_enum(command, "--log-level", "The least that is logged", options.level,
           {"trace", "debug", "info", "warn", "error", "off"});
  add_enum(command, "--log-format", "The form of log lines", options.format, {"text", "json"});
}

void start_log(const LogOptions& options) {
  log::configure(options.level, options.format, {print_log_line, dropped_line_count});
  format_drop_notice_with([](std::string_view message) { return log::format_line(log::Level::warn, message); });
}

bus::Endpoint parse_http_address(const std::string& value) {
  bus::Endpoint address = bus::Endpoint::parse(std::string(absl::StripPrefix(value, "http://")));
  if (address.is_ipc()) throw std::invalid_argument("HTTP needs host:port");
  return address;
}

}  // namespace jobstream::cli
