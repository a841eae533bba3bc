// How a subcommand describes itself. One description serves the command line, the environment, the config file and
// --help.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codec/messages/protocol.hpp"
#include "jobstream/connection.hpp"

namespace jobstream::cli {

inline constexpr int exit_failure = 1;
inline constexpr int exit_bad_input = 2;

struct Flag {
  enum class Kind : std::uint8_t {
    single,
    repeated,
    toggle,
    positional,
    /// Everything after `--`.
    trailing,
  };
  /// Gets the flag's values, never none. Throws std::invalid_argument that says what is wrong with one.
  using Setter = std::function<void(const std::vector<std::string>&)>;

  Flag&& required() && {
    is_required = true;
    return std::move(*this);
  }
  Flag&& as(Kind other) && {
    kind = other;
    return std::move(*this);
  }

  std::string name;
  std::string value_name;
  std::string help;
  std::string default_text;
  Setter set;
  Kind kind = Kind::single;
  bool is_required = false;
};

struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Flag> flags;
  /// Returns the exit code. std::invalid_argument means bad input, and any other exception a failure.
  std::function<int()> run;
  /// Its flags may also come from JOBSTREAM_* variables and from --config.
  bool has_settings = false;
};

using Check = std::function<void(const std::string&)>;

// Flags of the usual types. What the target holds now is shown as the default.
Flag text_flag(std::string name, std::string value_name, std::string help, std::string& target, Check check = {});
Flag list_flag(std::string name, std::string value_name, std::string help, std::vector<std::string>& target,
               Check check = {});
Flag toggle_flag(std::string name, std::string help, bool& target);
Flag count_flag(std::string name, std::string help, std::size_t& target, std::size_t min, std::size_t max);
Flag size_flag(std::string name, std::string help, std::size_t& target_bytes, std::size_t min_bytes,
               std::size_t max_bytes);
Flag duration_flag(std::string name, std::string help, Millis& target, Millis min, Millis max);

void check_name(const std::string& text);
void check_label(const std::string& text);
void check_remote_endpoint(const std::string& text);

inline constexpr const char* default_command_endpoint = "tcp://127.0.0.1:5570";
/// --connect, for commands that take several sidecars.
Flag sidecars_flag(std::vector<std::string>& endpoints);
/// --namespace and the keys.
void add_connection_flags(std::vector<Flag>& flags, Connection& connection);
/// The same, with --name and --session-timeout, for a gateway or a broker.
void add_member_flags(std::vector<Flag>& flags, Connection& connection, std::string name_help);

Command activate_command();
Command demo_command();
Command drain_command();
Command evict_command();
Command job_command();
Command keygen_command();
Command serve_command();
Command status_command();
Command tap_command();
Command work_command();

/// The whole program.
int run(std::vector<std::string> arguments);

}  // namespace jobstream::cli
