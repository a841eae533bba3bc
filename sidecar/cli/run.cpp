// Turns the commands' descriptions into a command line. This is the one file that includes CLI11.
#include <CLI/CLI.hpp>

#include "codec/base/text.hpp"
#include "codec/base/text_decoder.hpp"
#include "sidecar/cli/process.hpp"
#include "sidecar/cli/settings.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

using Kind = Flag::Kind;

std::string spelling_of(const Flag& flag) {
  return flag.kind == Kind::positional || flag.kind == Kind::trailing ? flag.name : "--" + flag.name;
}

void describe(CLI::App& app, const Command& command) {
  CLI::App& subcommand = *app.add_subcommand(command.name, command.summary);
  subcommand.footer("Example:\n  " + command.example);
  for (const Flag& flag : command.flags) {
    std::string help = flag.help + (flag.kind == Kind::repeated ? "; may be repeated" : "");
    if (!flag.default_text.empty()) help += " (default: " + flag.default_text + ')';
    if (flag.is_required) help += " (required)";
    if (flag.kind == Kind::toggle) {
      subcommand.add_flag(spelling_of(flag))->description(help)->disable_flag_override();
      continue;
    }
    CLI::Option& option = *subcommand.add_option(spelling_of(flag))->description(help)->type_name(flag.value_name);
    if (flag.kind == Kind::single || flag.kind == Kind::repeated) option.take_all();
  }
}

/// The command line outranks the environment, which outranks the config file.
void add_settings(Settings& given, const Command& command) {
  std::vector<std::string> unknown;
  given.merge(parse_environment(current_environment(), command.flags, unknown));
  for (const std::string& name : unknown)
    say("warning: " + name + " names no flag of `jobstream " + command.name + "`, and is ignored");
  if (const auto config = given.find("config"); config != given.end()) {
    const std::string path = config->second.values.back();
    given.merge(parse_config(codec::read_small_file(path), path, command.flags));
  }
}

int run_command(const Command& command, const CLI::App& parsed, const std::vector<std::string>& trailing) {
  Settings given;
  for (const Flag& flag : command.flags) {
    std::vector<std::string> values = parsed.get_option(spelling_of(flag))->results();
    if (flag.kind == Kind::trailing) values.insert(values.end(), trailing.begin(), trailing.end());
    if (!values.empty()) given[flag.name] = {values, spelling_of(flag)};
  }
  if (command.has_settings) add_settings(given, command);

  for (const Flag& flag : command.flags) {
    const auto setting = given.find(flag.name);
    if (setting == given.end() && flag.is_required)
      throw std::invalid_argument(spelling_of(flag) + " is required; for example: " + command.example);
    try {
      if (setting != given.end()) flag.set(setting->second.values);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(setting->second.origin + ": " + error.what());
    }
  }
  return command.run();
}

int parse_and_run(std::vector<std::string> arguments) {
  const std::vector<Command> commands{serve_command(),  activate_command(), work_command(),  tap_command(),
                                      status_command(), job_command(),      evict_command(), drain_command(),
                                      keygen_command(), demo_command()};
  CLI::App app("A sidecar that pushes a broker's jobs to the workers of gateways.", "jobstream");
  app.set_version_flag("--version", "jobstream " JOBSTREAM_VERSION);
  app.footer("Example:\n  jobstream demo\n\n`jobstream COMMAND --help` describes a command.");
  app.require_subcommand(0, 1);
  for (const Command& command : commands) describe(app, command);

  const auto command = std::ranges::find(commands, arguments.empty() ? "" : arguments.front(), &Command::name);
  std::vector<std::string> trailing;
  // CLI11 would read an argument such as "[1,2]" as a list, so it never sees another program's arguments.
  if (command != commands.end() && std::ranges::count(command->flags, Kind::trailing, &Flag::kind) > 0) {
    const auto separator = std::ranges::find(arguments, "--");
    if (separator != arguments.end()) trailing.assign(separator + 1, arguments.end());
    arguments.erase(separator, arguments.end());
  }
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    const std::string name = command == commands.end() ? "" : command->name + ' ';
    throw std::invalid_argument(error.what() + ("; see `jobstream " + name + "--help`"));
  }
  if (command != commands.end()) return run_command(*command, *app.get_subcommand(command->name), trailing);
  std::cerr << app.help();
  return exit_bad_input;
}

}  // namespace

int run(std::vector<std::string> arguments) {
  try {
    return parse_and_run(std::move(arguments));
  } catch (const std::invalid_argument& error) {
    say(error.what());
    return exit_bad_input;
  } catch (const std::exception& error) {
    say(error.what());
    return exit_failure;
  }
}

}  // namespace jobstream::cli
