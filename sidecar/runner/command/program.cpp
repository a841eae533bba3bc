#include "sidecar/runner/command/program.hpp"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <optional>
#include <vector>

#include "codec/base/text.hpp"

namespace jobstream::runner {
namespace {

/// Linux reads this much of a file to learn how to start it.
constexpr std::size_t head_bytes = 256;

bool is_executable(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
}

std::optional<std::string> search_for(const std::string& name) {
  if (absl::StrContains(name, '/')) return is_executable(name) ? std::optional(name) : std::nullopt;
  const char* search_path = secure_getenv("PATH");
  std::vector<std::string> folders =
      absl::StrSplit(search_path != nullptr ? search_path : "/usr/local/bin:/usr/bin:/bin", ':');
  if (folders.back().empty()) folders.pop_back();
  for (const std::string& folder : folders) {
    if (std::string path = std::string(folder.empty() ? "." : folder).append("/").append(name); is_executable(path))
      return path;
  }
  return std::nullopt;
}

/// `line` is what follows a script's #!.
std::string find_interpreter_problem(const std::string& line) {
  const std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
  if (words.empty()) return "names no interpreter after its #!";
  const bool uses_env = words[0].ends_with("/env") && words.size() > 1;
  // The carriage return reaches the interpreter inside its argument, and only Perl and `env -S` take it for a blank.
  const bool may_end_in_cr = words.size() > 1 && (words[0].ends_with("/perl") || (uses_env && words[1] == "-S"));
  if (line.ends_with('\r') && !may_end_in_cr) return "has Windows line ends (CRLF); save it with LF";
  if (!is_executable(words[0])) return "needs the interpreter " + codec::quote(words[0]) + ", which is not there";
  if (uses_env && words.size() == 2 && !words[1].starts_with('-') && !search_for(words[1]))
    return "needs the interpreter " + codec::quote(words[1]) + ", which is not on the PATH";
  return "";
}

std::string find_problem(const std::string& path) {
  if (!is_executable(path)) return "is not an executable file";
  std::ifstream file(path, std::ios::binary);
  if (!file) return "";  // a program need not be readable
  std::string head(head_bytes, '\0');
  head.resize(static_cast<std::size_t>(file.read(head.data(), head_bytes).gcount()));
  if (head.starts_with("#!")) return find_interpreter_problem(head.substr(2, head.find('\n') - 2));
  if (head.starts_with("\xef\xbb\xbf") || head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff"))
    return "starts with a byte-order mark; save it as UTF-8 without one";
  // Which binary formats start is for the kernel to say.
  return absl::StrContains(head, '\0') ? "" : "does not start with a line such as #!/bin/sh";
}

}  // namespace

std::string find_program(const std::string& name) {
  if (const auto path = search_for(name)) return *path;
  if (absl::StrContains(name, '/')) throw std::invalid_argument(codec::excerpt(name) + " is not an executable file");
  throw std::invalid_argument("there is no program " + codec::excerpt(name) + " on the PATH" +
                              (absl::StrContains(name, ' ') ? "; for a shell command, use: -- sh -c '...'" : ""));
}

std::string find_start_problem(const std::string& path) {
  const std::string problem = find_problem(path);
  return problem.empty() ? "" : codec::quote(path) + ' ' + problem;
}

}  // namespace jobstream::runner
