// Adds options of this program's own value types to a CLI11 command. What a target holds beforehand is its default.
#pragma once

#include <CLI/App.hpp>
#include <functional>
#include <string>
#include <vector>

#include "codec/base/units.hpp"
#include "jobstream/connection.hpp"

namespace jobstream::cli {

inline constexpr const char* default_command_endpoint = "tcp://127.0.0.1:5570";

/// Throws std::invalid_argument that says what is wrong with the value. The option's name is put before that.
using ReadValue = std::function<void(const std::string&)>;

/// An option that is refused if it is given twice.
CLI::Option* add_value(CLI::App& command, const std::string& name, const std::string& value_name,
                       const std::string& help, ReadValue read);
/// An option that may be repeated. `read` gets all its values, and throws as above.
CLI::Option* add_values(CLI::App& command, const std::string& name, const std::string& value_name,
                        const std::string& help, std::function<void(const std::vector<std::string>&)> read);
/// An option without a value, which is refused if it is given twice.
CLI::Option* add_switch(CLI::App& command, const std::string& name, const std::string& help, bool& target);
bool may_repeat(const CLI::Option& option);
/// An option whose help and completion offer `choices`. `read` checks the value, with find_choice().
CLI::Option* add_choice(CLI::App& command, const std::string& name, const std::string& help,
                        const std::vector<std::string>& choices, ReadValue read);
/// Returns its index, whatever its case, or throws as above.
std::size_t find_choice(const std::string& value, const std::vector<std::string>& choices);
/// With spaces between them. It is empty unless the option is from add_choice().
std::string choices_of(const CLI::Option& option);

/// Refuses empty text.
CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& value_name,
                      const std::string& help, std::string& target, ReadValue check = {});
/// The values replace the default, and one that is given twice counts once.
CLI::Option* add_list(CLI::App& command, const std::string& name, const std::string& value_name,
                      const std::string& help, std::vector<std::string>& target, ReadValue check);
CLI::Option* add_count(CLI::App& command, const std::string& name, const std::string& help, std::size_t& target,
                       std::size_t min, std::size_t max);
CLI::Option* add_size(CLI::App& command, const std::string& name, const std::string& help, std::size_t& target_bytes,
                      std::size_t min_bytes, std::size_t max_bytes);
CLI::Option* add_duration(CLI::App& command, const std::string& name, const std::string& help, Millis& target,
                          Millis min, Millis max);

void check_name(const std::string& text);
void check_label(const std::string& text);
void check_key(const std::string& text);
void check_remote_endpoint(const std::string& text);

/// Where a command that takes several sidecars finds them.
struct SidecarOptions {
  /// What --connect gave, or the default if neither option was given.
  [[nodiscard]] std::vector<std::string> endpoints() const;

  std::vector<std::string> connect;
  std::vector<std::string> discover;
};

/// --connect and --discover.
void add_sidecar_options(CLI::App& command, SidecarOptions& options);
/// --namespace, --secret-key and --server-key.
void add_connection_options(CLI::App& command, Connection& connection);
/// The same, with --name and --session-timeout, for a gateway or a broker.
void add_session_options(CLI::App& command, Connection& connection, const std::string& name_help);
/// --timeout, for a command that waits for a sidecar.
CLI::Option* add_timeout(CLI::App& command, const std::string& help, std::optional<Millis>& target);

}  // namespace jobstream::cli
