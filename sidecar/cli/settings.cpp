#include "sidecar/cli/settings.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "codec/base/text.hpp"
#include "codec/base/text_file.hpp"
#include "codec/base/text_reader.hpp"

namespace jobstream::cli {
namespace {

/// `max_workers` and `MAX_WORKERS` are both `max-workers`.
const SettingName* find_flag(const std::vector<SettingName>& flags, const std::string& spelling) {
  const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(spelling), {{"_", "-"}});
  const auto found = std::ranges::find(flags, name, &SettingName::name);
  return found == flags.end() ? nullptr : &*found;
}

/// Reads the settings' small grammar from one text. CLI11's reader knows no line numbers, and a TOML library refuses
/// `heartbeat-interval = 1s`.
class ConfigReader {
 public:
  ConfigReader(std::string_view bytes, const std::string& path) : path_(codec::printable(path)) {
    for (const std::string& line : codec::trimmed_lines(bytes)) text_ += line + '\n';
    rest_ = text_;
  }

  Settings read(const std::vector<SettingName>& flags) {
    Settings settings;
    while (skip_blanks(true), !rest_.empty()) {
      const std::string origin = here();
      if (!take("[serve]") && !take("---")) read_setting(flags, settings, origin);
      skip_blanks(false);
      if (!take("\n")) reject("unexpected text after the value");
    }
    return settings;
  }

 private:
  void read_setting(const std::vector<SettingName>& flags, Settings& settings, const std::string& origin) {
    take("--");
    const std::string name = read_word("=: \t\n");
    const SettingName* flag = find_flag(flags, name);
    if (flag == nullptr || flag->name == "config")
      reject("unknown key " + codec::excerpt(name) + "; the keys are the flags in `jobstream serve --help`");
    skip_blanks(false);
    if (!take("=") && !take(":")) reject("expected " + flag->name + " = VALUE");

    const auto [entry, is_new] = settings.try_emplace(flag->name, Setting{{}, origin + ", " + flag->name});
    const bool repeats = flag->may_repeat;
    if (!is_new && !repeats) reject(flag->name + " is set twice; see also " + entry->second.origin);
    skip_blanks(false);
    // An IPv6 address opens with a bracket too.
    const auto closing = rest_.find(']');
    const bool is_list =
        rest_.starts_with('[') && (closing == std::string_view::npos || rest_[closing + 1] != ':' ||
                                   rest_.substr(1, closing).find_first_of("[\"'") != std::string_view::npos);
    if (is_list && !repeats) reject(flag->name + " takes one value, not a list");
    is_list ? read_list(entry->second.values) : read_values(entry->second.values, repeats);
  }

  void read_values(std::vector<std::string>& values, bool several) {
    do {
      values.push_back(read_value(several ? ",\n" : "\n"));
    } while (several && take(","));
  }

  void read_list(std::vector<std::string>& values) {
    take("[");
    do {
      skip_blanks(true);
      if (rest_.starts_with(']')) break;
      values.push_back(read_value(",]\n"));
      skip_blanks(true);
    } while (take(","));
    if (!take("]")) reject("the list needs a comma or its closing ]");
    if (values.empty()) reject("the list is empty");
  }

  std::string read_value(std::string_view ends) {
    skip_blanks(false);
    std::string value = read_word(ends);
    if (value.empty()) reject("the value is missing");
    skip_blanks(false);
    return value;
  }

  /// Quoted text, or else all up to one of `ends` or a comment.
  std::string read_word(std::string_view ends) {
    for (const char* quote : {"\"", "'"}) {
      if (!take(quote)) continue;
      std::string word = take_up_to(rest_.find_first_of(std::string(quote) + '\n'));
      if (!take(quote)) reject("the closing quote is missing");
      return word;
    }
    const std::string_view line = rest_.substr(0, rest_.find_first_of(ends));
    const std::string word = take_up_to(std::min({line.size(), line.find(" #"), line.find("\t#"), line.find(" ;")}));
    return std::string(absl::StripTrailingAsciiWhitespace(word));
  }

  void skip_blanks(bool line_ends_too) {
    do {
      take_up_to(rest_.find_first_not_of(" \t"));
      if (rest_.starts_with('#') || rest_.starts_with(';')) take_up_to(rest_.find('\n'));
    } while (line_ends_too && take("\n"));
  }

  bool take(std::string_view expected) { return rest_.starts_with(expected) && !take_up_to(expected.size()).empty(); }

  std::string take_up_to(std::size_t end) {
    std::string taken(rest_.substr(0, end));
    rest_.remove_prefix(taken.size());
    line_ += static_cast<std::size_t>(std::ranges::count(taken, '\n'));
    return taken;
  }

  [[nodiscard]] std::string here() const { return path_ + " line " + std::to_string(line_); }
  [[noreturn]] void reject(const std::string& problem) const { throw std::invalid_argument(here() + ": " + problem); }

  std::string path_;
  std::string text_;
  std::string_view rest_;
  std::size_t line_ = 1;
};

/// For each Service whose name starts with "jobstream", Kubernetes sets NAME_PORT…, NAME_SERVICE_HOST and so on.
bool is_service_link(const std::string& name) {
  return name.ends_with("_PORT") || absl::StrContains(name, "_PORT_") || name.ends_with("_SERVICE_HOST");
}

}  // namespace

Settings parse_config(std::string_view bytes, const std::string& path, const std::vector<SettingName>& flags) {
  try {
    return ConfigReader(bytes, path).read(flags);
  } catch (const codec::LineError& error) {
    throw std::invalid_argument(codec::printable(path) + ' ' + error.what());
  }
}

Settings parse_environment(const std::vector<std::string>& entries, const std::vector<SettingName>& flags,
                           std::vector<std::string>& unknown) {
  constexpr std::string_view prefix = "JOBSTREAM_";
  Settings settings;
  for (const std::string& entry : entries) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(entry, absl::MaxSplits('=', 1));
    const auto& [name, value] = parts;
    if (!name.starts_with(prefix) || value.empty()) continue;
    const SettingName* flag = find_flag(flags, name.substr(prefix.size()));
    if (flag == nullptr) {
      // That one is for jobstream-postgres, which often shares a shell with the sidecar.
      if (!is_service_link(name) && name != "JOBSTREAM_POSTGRES_DATABASE") unknown.push_back(name);
      continue;
    }
    std::vector<std::string> values{value};
    if (flag->may_repeat) values = absl::StrSplit(value, ',');
    for (std::string& each : values) absl::StripAsciiWhitespace(&each);
    if (values.back().empty()) values.pop_back();
    if (!values.empty()) settings[flag->name] = {std::move(values), name};
  }
  return settings;
}

}  // namespace jobstream::cli
