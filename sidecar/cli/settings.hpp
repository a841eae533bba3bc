// Flags' values from the environment and from a config file.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace jobstream::cli {

/// A flag that the environment or a config file may set.
struct SettingName {
  /// Without the leading dashes.
  std::string name;
  bool may_repeat = false;
};

struct Setting {
  std::vector<std::string> values;
  /// Where it was written, for an error message.
  std::string origin;
};

/// By flag name.
using Settings = std::map<std::string, Setting>;

/// Reads `name = value` lines, as in TOML or INI. Throws std::invalid_argument that names the line.
Settings parse_config(std::string_view bytes, const std::string& path, const std::vector<SettingName>& flags);

/// Reads JOBSTREAM_* entries. Those that name no flag, and are not Kubernetes' service links, are added to `unknown`.
Settings parse_environment(const std::vector<std::string>& entries, const std::vector<SettingName>& flags,
                           std::vector<std::string>& unknown);

}  // namespace jobstream::cli
