#include "sidecar/cli/program.hpp"

#include <CLI/CLI.hpp>
#include <sstream>

#include "codec/base/text.hpp"
#include "sidecar/cli/startup.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

/// Puts an option's default after its description, since a long one beside its name would break the columns.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_expected_min() == 0 || option->get_positional() ? "" : ' ' + option->get_type_name();
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    std::string help = option->get_description();
    if (may_repeat(*option)) help += "; may be repeated";
    if (!option->get_default_str().empty()) help += " (default: " + option->get_default_str() + ')';
    return option->get_required() ? help + " (required)" : help;
  }
};

/// CLI11 checks all values before it looks at --help, but the user who asks for help may have a bad one.
void show_help_before_errors(CLI::App& parser) {
  parser.get_help_ptr()->each([](const std::string& /*value*/) { throw CLI::CallForHelp(); });
}

std::vector<Command> add_commands(CLI::App& parser, const Program& program) {
  std::vector<Command> commands;
  for (const auto add : program.commands) {
    const Command& command = commands.emplace_back(add(parser));
    command.parser.footer("Example:\n  " + command.example);
    show_help_before_errors(command.parser);
  }
  return commands;
}

/// CLI11 would read an argument such as "[1,2]" as a list, so it is never shown another program's arguments.
std::vector<std::string> take_program_arguments(std::vector<std::string>& arguments) {
  const auto separator = std::ranges::find(arguments, "--");
  if (separator == arguments.end()) return {};
  std::vector<std::string> taken(separator + 1, arguments.end());
  arguments.erase(separator, arguments.end());
  return taken;
}

std::string without_last_newline(std::string text) {
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

int parse_and_run(const Program& program, std::vector<std::string> arguments) {
  const std::string& name = program.name;
  if (program.check_arguments != nullptr) program.check_arguments(arguments);
  CLI::App parser(program.description, name);
  parser.set_version_flag("--version", name + " " JOBSTREAM_VERSION);
  parser.footer("Example:\n  " + program.example + "\n\n`" + name + " COMMAND --help` describes a command.");
  parser.formatter(std::make_shared<HelpFormatter>());
  parser.require_subcommand(0, 1);
  parser.option_defaults()->disable_flag_override();
  show_help_before_errors(parser);
  const std::vector<Command> commands = add_commands(parser, program);

  const auto command = std::ranges::find_if(
      commands, [&](const Command& each) { return !arguments.empty() && each.parser.get_name() == arguments.front(); });
  const bool has_command = command != commands.end();
  if (!has_command && !arguments.empty() && !arguments.front().starts_with('-'))
    throw std::invalid_argument("unknown command " + codec::excerpt(arguments.front()) + "; see `" + name + " --help`");
  if (has_command && command->program_arguments != nullptr)
    *command->program_arguments = take_program_arguments(arguments);
  const std::string see_help = "; see `" + name + ' ' + (has_command ? arguments.front() + ' ' : "") + "--help`";
  try {
    std::ranges::reverse(arguments);
    parser.parse(arguments);
    if (has_command) return command->run();
  } catch (const CLI::Success& done) {
    std::ostringstream text;
    parser.exit(done, text);
    print(without_last_newline(text.str()));
    return 0;
  } catch (const CLI::ValidationError& error) {
    throw std::invalid_argument(error.what());
  } catch (const CLI::RequiredError& error) {
    // CLI11 finds a missing option before a misspelt one, which is the likelier cause.
    if (parser.remaining_size(true) > 0)
      throw std::invalid_argument(CLI::ExtrasError(parser.remaining(true)).what() + see_help);
    throw std::invalid_argument(error.what() + (has_command ? "; for example: " + command->example : see_help));
  } catch (const CLI::ParseError& error) {
    throw std::invalid_argument(error.what() + see_help);
  }
  print_log_line(without_last_newline(parser.help()));
  return exit_bad_input;
}

}  // namespace

int run_program(const Program& program, int argc, char** argv) {
  try {
    prepare_process();
    return parse_and_run(program, {argv + 1, argv + argc});
  } catch (const std::invalid_argument& error) {
    print_remark(error.what());
    return exit_bad_input;
  } catch (const std::exception& error) {
    print_remark(error.what());
    return exit_failure;
  }
}

}  // namespace jobstream::cli
