// The scripts are made from the commands' own definitions, so they cannot fall behind.
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

constexpr const char* bash_frame = R"sh(# Completion of jobstream for bash, from `jobstream completion bash`.
_jobstream() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} command='' words='' action='' index
  ((COMP_CWORD > 1)) && command=${COMP_WORDS[1]}
  # Bash splits --flag=value into three words.
  if [[ $word == = ]]; then
    word=
  elif [[ $before == = ]]; then
    before=${COMP_WORDS[COMP_CWORD - 2]}
  fi
  case "$command $before" in
@CASES@  esac
  # What follows -- is another program's command line.
  for ((index = 2; index < COMP_CWORD; index++)); do
    [[ ${COMP_WORDS[index]} == -- ]] || continue
    action='file'
    [[ $before == -- ]] && action='command'
    break
  done
  if [[ $action ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -A "$action" -- "$word")
  else
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
  fi
}
complete -F _jobstream jobstream)sh";

constexpr const char* zsh_frame = R"sh(#compdef jobstream
# Completion of jobstream for zsh, from `jobstream completion zsh`.
_jobstream() {
  if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
    local -a subcommands=(@COMMANDS@)
    _describe command subcommands
    return
  fi
  local subcommand
  if ((CURRENT > 2)); then
    subcommand=$words[2]
    shift words
    ((CURRENT--))
  fi
  # What follows -- is another program's command line.
  local separator=$words[(i)--]
  if ((separator < CURRENT)); then
    shift $separator words
    ((CURRENT -= separator))
    _normal
    return
  fi
  case $subcommand in
@CASES@  esac
}
# It may be loaded from $fpath, or sourced.
if [[ $funcstack[1] == _jobstream ]]; then _jobstream "$@"; else compdef _jobstream jobstream; fi)sh";

std::string shell_quoted(const std::string& text) {
  return '\'' + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + '\'';
}

std::vector<const CLI::App*> commands_of(const CLI::App& program) { return program.get_subcommands({}); }

bool takes_value(const CLI::Option& option) { return option.get_expected_min() > 0; }

/// What the help calls its value.
std::string value_name_of(const CLI::Option& option) {
  return option.get_positional() ? option.get_name() : option.get_type_name();
}

bool takes_file(const CLI::Option& option) { return value_name_of(option) == "FILE"; }

/// Each case sets `words` or `action`. The program itself has an empty `name`.
std::string bash_cases(const CLI::App& command, const std::string& name) {
  std::string cases;
  std::vector<std::string> words;
  std::string otherwise;
  for (const CLI::App* subcommand : commands_of(command)) words.push_back(subcommand->get_name());
  for (const CLI::Option* option : command.get_options()) {
    const std::string choices = choices_of(*option);
    if (option->get_positional()) {
      if (!choices.empty()) words.push_back(choices);
      if (takes_file(*option)) otherwise = "; [[ $word == -* ]] || action='file'";
      continue;
    }
    words.push_back(option->get_name());
    if (!takes_value(*option)) continue;
    cases += fmt::format("    '{} {}') {} ;;\n", name, option->get_name(),
                         takes_file(*option) ? "action='file'" : "words=" + shell_quoted(choices));
  }
  // Flags come only after a dash where there is something else to offer.
  const auto flags =
      std::stable_partition(words.begin(), words.end(), [](const std::string& word) { return word[0] != '-'; });
  const std::string others = absl::StrJoin(words.begin(), flags, " ");
  if (!others.empty()) otherwise = "; [[ $word == -* ]] || words=" + shell_quoted(others);
  return cases + fmt::format("    '{} '*) words={}{} ;;\n", name, shell_quoted(absl::StrJoin(flags, words.end(), " ")),
                             otherwise);
}

std::string bash_script(const CLI::App& program) {
  std::string cases = bash_cases(program, "");
  for (const CLI::App* command : commands_of(program)) cases += bash_cases(*command, command->get_name());
  return absl::StrReplaceAll(bash_frame, {{"@CASES@", cases}});
}

/// As `_arguments` takes it.
std::string zsh_specification(const CLI::Option& option) {
  const auto escaped = [](const std::string& text) {
    return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
  };
  const std::string choices = choices_of(option);
  const std::string name = escaped(value_name_of(option));
  // Free text has only a hint, which must give way to the flags after a dash.
  std::string action = option.get_positional() ? "_guard \"^-*\" " + name : " ";
  if (!choices.empty()) action = '(' + choices + ')';
  if (takes_file(option)) action = "_files";
  std::string value = takes_value(option) ? ':' + name + ':' + action : "";
  if (option.get_positional()) return value;
  return fmt::format("{}{}{}[{}]{}", may_repeat(option) ? "*" : "", option.get_name(), value.empty() ? "" : "=",
                     escaped(option.get_description()), value);
}

std::string zsh_case(const CLI::App& command, const std::string& name) {
  std::string text = "    " + shell_quoted(name) + ") _arguments";
  for (const CLI::Option* option : command.get_options())
    text += " \\\n      " + shell_quoted(zsh_specification(*option));
  return text + " ;;\n";
}

std::string zsh_script(const CLI::App& program) {
  std::string commands;
  std::string cases = zsh_case(program, "");
  for (const CLI::App* command : commands_of(program)) {
    commands += "\n      " + shell_quoted(command->get_name() + ':' + command->get_description());
    cases += zsh_case(*command, command->get_name());
  }
  return absl::StrReplaceAll(zsh_frame, {{"@COMMANDS@", commands}, {"@CASES@", cases}});
}

}  // namespace

Command add_completion_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("completion", "Print the script that completes jobstream in a shell");
  const auto shell = std::make_shared<std::string>();
  const std::vector<std::string> shells{"bash", "zsh"};
  add_choice(command, "SHELL", "The shell", shells, [=](const std::string& value) {
    *shell = shells[find_choice(value, shells)];
  })->required();
  return {command, "source <(jobstream completion bash)", [&program, shell] {
            print(*shell == "bash" ? bash_script(program) : zsh_script(program));
            return 0;
          }};
}

}  // namespace jobstream::cli
