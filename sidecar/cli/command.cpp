#include "sidecar/cli/command.hpp"

#include <algorithm>

#include "bus/zmq/endpoint.hpp"
#include "codec/base/text.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

template <class T, class Parse, class Format>
Flag ranged_flag(std::string name, const char* value_name, std::string help, T& target, T min, T max, Parse parse,
                 Format format) {
  return {std::move(name), value_name, std::move(help), format(target), [=, &target](const auto& values) {
            const T value = parse(values.back());
            if (value < min || value > max) {
              throw std::invalid_argument(codec::excerpt(values.back()) + " is not from " + format(min) + " to " +
                                          format(max));
            }
            target = value;
          }};
}

}  // namespace

Flag text_flag(std::string name, std::string value_name, std::string help, std::string& target, Check check) {
  return {std::move(name), std::move(value_name), std::move(help), target,
          [&target, checks = std::move(check)](const auto& values) {
            if (values.back().empty()) throw std::invalid_argument("the value is empty");
            if (checks) checks(values.back());
            target = values.back();
          }};
}

Flag list_flag(std::string name, std::string value_name, std::string help, std::vector<std::string>& target,
               Check check) {
  const auto set = [&target, checks = std::move(check)](const auto& values) {
    target.clear();
    for (const std::string& value : values) {
      if (checks) checks(value);
      if (std::ranges::find(target, value) == target.end()) target.push_back(value);
    }
  };
  return {std::move(name),     std::move(value_name), std::move(help), target.empty() ? "" : target.front(), set,
          Flag::Kind::repeated};
}

Flag toggle_flag(std::string name, std::string help, bool& target) {
  return {std::move(name),   "", std::move(help), "", [&target](const auto& /*values*/) { target = true; },
          Flag::Kind::toggle};
}

Flag count_flag(std::string name, std::string help, std::size_t& target, std::size_t min, std::size_t max) {
  return ranged_flag(std::move(name), "N", std::move(help), target, min, max, parse_count,
                     [](std::size_t count) { return std::to_string(count); });
}

Flag size_flag(std::string name, std::string help, std::size_t& target_bytes, std::size_t min_bytes,
               std::size_t max_bytes) {
  return ranged_flag(std::move(name), "SIZE", std::move(help), target_bytes, min_bytes, max_bytes, parse_size,
                     format_size);
}

Flag duration_flag(std::string name, std::string help, Millis& target, Millis min, Millis max) {
  return ranged_flag(std::move(name), "TIME", std::move(help), target, min, max, parse_duration, format_duration);
}

void check_name(const std::string& text) { codec::require_name("it", text); }
void check_label(const std::string& text) { codec::require_label("it", text); }
void check_remote_endpoint(const std::string& text) { bus::Endpoint::parse_remote(text); }

Flag sidecars_flag(std::vector<std::string>& endpoints) {
  endpoints = {default_command_endpoint};
  return list_flag("connect", "ENDPOINT", "A sidecar's command socket", endpoints, check_remote_endpoint);
}

void add_connection_flags(std::vector<Flag>& flags, Connection& connection) {
  flags.push_back(text_flag("namespace", "NAME", "The namespace", connection.namespace_name, check_name));
  flags.push_back(text_flag("secret-key", "FILE", "This client's .key_secret file, for a sidecar with keys",
                            connection.secret_key_file));
  flags.push_back(text_flag("server-key", "FILE", "The sidecar's .key file", connection.server_key_file));
}

void add_member_flags(std::vector<Flag>& flags, Connection& connection, std::string name_help) {
  flags.push_back(text_flag("name", "NAME", std::move(name_help), connection.name, check_name));
  flags.push_back(
      {"session-timeout", "TIME", "Ask for another timeout than the sidecar's", "", [&connection](const auto& values) {
         Millis timeout{};
         duration_flag("", "", timeout, Millis(2), codec::max_session_timeout).set(values);
         connection.session_timeout = timeout;
       }});
  add_connection_flags(flags, connection);
}

}  // namespace jobstream::cli
