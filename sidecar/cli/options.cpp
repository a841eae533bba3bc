#include "sidecar/cli/options.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "bus/zmq/endpoint.hpp"
#include "codec/base/limits.hpp"
#include "codec/base/text.hpp"
#include "jobstream/key.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

template <class T, class Format>
T parse_in_range(const std::string& text, T min, T max, T (*parse)(std::string_view), Format format) {
  const T value = parse(text);
  if (value >= min && value <= max) return value;
  throw std::invalid_argument(codec::excerpt(text) + " is not from " + format(min) + " to " + format(max));
}

std::string format_count(std::size_t count) { return std::to_string(count); }

/// CLI11 can refuse a repeat too, but in words that do not say what is wrong, and never for a switch.
CLI::Option* refuse_repeats(CLI::Option* option) {
  return option->check(
      [option](const std::string& /*value*/) { return option->count() > 1 ? "it may be given only once" : ""; });
}

}  // namespace

CLI::Option* add_values(CLI::App& command, const std::string& name, const std::string& value_name,
                        const std::string& help, std::function<void(const std::vector<std::string>&)> read) {
  CLI::callback_t callback = [name, read = std::move(read)](const CLI::results_t& values) {
    try {
      read(values);
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError(name, error.what());
    }
    return true;
  };
  return command.add_option(name, std::move(callback), help)->type_name(value_name)->take_all();
}

CLI::Option* add_value(CLI::App& command, const std::string& name, const std::string& value_name,
                       const std::string& help, ReadValue read) {
  const auto read_one = [read = std::move(read)](const std::vector<std::string>& values) { read(values.front()); };
  return refuse_repeats(add_values(command, name, value_name, help, read_one)->take_last());
}

CLI::Option* add_switch(CLI::App& command, const std::string& name, const std::string& help, bool& target) {
  return refuse_repeats(command.add_flag(name, target, help));
}

bool may_repeat(const CLI::Option& option) {
  return option.get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll;
}

CLI::Option* add_choice(CLI::App& command, const std::string& name, const std::string& help,
                        const std::vector<std::string>& choices, ReadValue read) {
  // Our help does not show an option's text, so that is free to carry them.
  return add_value(command, name, "WORD", help + ": " + absl::StrJoin(choices, ", "), std::move(read))
      ->option_text(absl::StrJoin(choices, " "));
}

std::size_t find_choice(const std::string& value, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, absl::AsciiStrToLower(value));
  if (found == choices.end())
    throw std::invalid_argument(codec::excerpt(value) + " is not one of " + absl::StrJoin(choices, ", "));
  return static_cast<std::size_t>(found - choices.begin());
}

std::string choices_of(const CLI::Option& option) { return option.get_option_text(); }

CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& value_name,
                      const std::string& help, std::string& target, ReadValue check) {
  const auto read = [&target, check = std::move(check)](const std::string& value) {
    if (value.empty()) throw std::invalid_argument("the value is empty");
    if (check) check(value);
    target = value;
  };
  return add_value(command, name, value_name, help, read)->default_str(target);
}

CLI::Option* add_list(CLI::App& command, const std::string& name, const std::string& value_name,
                      const std::string& help, std::vector<std::string>& target, ReadValue check) {
  const auto read = [&target, check = std::move(check)](const std::vector<std::string>& values) {
    target.clear();
    for (const std::string& value : values) {
      check(value);
      if (std::ranges::find(target, value) == target.end()) target.push_back(value);
    }
  };
  return add_values(command, name, value_name, help, read)->default_str(target.empty() ? "" : target.front());
}

CLI::Option* add_count(CLI::App& command, const std::string& name, const std::string& help, std::size_t& target,
                       std::size_t min, std::size_t max) {
  const auto read = [=, &target](const std::string& value) {
    target = parse_in_range(value, min, max, parse_count, format_count);
  };
  return add_value(command, name, "N", help, read)->default_str(format_count(target));
}

CLI::Option* add_size(CLI::App& command, const std::string& name, const std::string& help, std::size_t& target_bytes,
                      std::size_t min_bytes, std::size_t max_bytes) {
  const auto read = [=, &target_bytes](const std::string& value) {
    target_bytes = parse_in_range(value, min_bytes, max_bytes, parse_size, format_size);
  };
  return add_value(command, name, "SIZE", help, read)->default_str(format_size(target_bytes));
}

CLI::Option* add_duration(CLI::App& command, const std::string& name, const std::string& help, Millis& target,
                          Millis min, Millis max) {
  const auto read = [=, &target](const std::string& value) {
    target = parse_in_range(value, min, max, parse_duration, format_duration);
  };
  return add_value(command, name, "TIME", help, read)->default_str(format_duration(target));
}

void check_name(const std::string& text) { codec::require_name("it", text); }
void check_label(const std::string& text) { codec::require_label("it", text); }
void check_key(const std::string& text) { static_cast<void>(Key(text)); }
void check_remote_endpoint(const std::string& text) { bus::Endpoint::parse_remote(text); }

std::vector<std::string> SidecarOptions::endpoints() const {
  return connect.empty() && discover.empty() ? std::vector<std::string>{default_command_endpoint} : connect;
}

void add_sidecar_options(CLI::App& command, SidecarOptions& options) {
  add_list(command, "--connect", "ENDPOINT", "A sidecar's command socket", options.connect, check_remote_endpoint)
      ->default_str(default_command_endpoint);
  add_list(command, "--discover", "NAME:PORT", "The sidecars at every address of a name, instead of the default one",
           options.discover, [](const std::string& text) { bus::Endpoint::parse_name(text); });
}

void add_connection_options(CLI::App& command, Connection& connection) {
  add_text(command, "--namespace", "NAME", "The namespace", connection.namespace_name, check_name);
  add_text(command, "--secret-key", "FILE", "This client's .key_secret file, for a sidecar with keys",
           connection.secret_key_file);
  add_values(command, "--server-key", "FILE", "The sidecar's .key file, or two while that key is being replaced",
             [&connection](const std::vector<std::string>& files) {
               if (files.size() > 2) throw std::invalid_argument("it may be given only twice");
               if (std::ranges::count(files, "") > 0) throw std::invalid_argument("the value is empty");
               connection.server_key_file = files.front();
               if (files.size() == 2) connection.second_server_key_file = files.back();
             });
}

CLI::Option* add_timeout(CLI::App& command, const std::string& help, std::optional<Millis>& target) {
  return add_value(command, "--timeout", "TIME", help, [&target](const std::string& value) {
    target = parse_in_range<Millis>(value, Millis(1), std::chrono::days(1), parse_duration, format_duration);
  });
}

void add_session_options(CLI::App& command, Connection& connection, const std::string& name_help) {
  add_text(command, "--name", "NAME", name_help, connection.name, check_name);
  add_value(command, "--session-timeout", "TIME", "Ask for another timeout than the sidecar's",
            [&connection](const std::string& value) {
              connection.session_timeout =
                  parse_in_range(value, Millis(2), codec::max_session_timeout, parse_duration, format_duration);
            });
  add_connection_options(command, connection);
}

}  // namespace jobstream::cli
