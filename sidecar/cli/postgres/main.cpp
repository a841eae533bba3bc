#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "sidecar/activator/postgres/database.hpp"
#include "sidecar/cli/postgres/commands.hpp"

namespace jobstream::cli {
namespace {

bool may_hold_password(const std::string& argument) {
  const bool has_login = argument.find(':') < argument.rfind('@') && absl::StrContains(argument, '@');
  return (has_login && !absl::StrContains(argument, "ipc://")) || absl::StrContains(argument, "password=");
}

/// The parser's errors repeat the argument at fault.
void refuse_stray_passwords(const std::vector<std::string>& arguments) {
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const std::string& argument = arguments[index];
    const bool is_database = argument.starts_with("--database=") || (index > 0 && arguments[index - 1] == "--database");
    const bool follows_command = arguments.front() == "migrate" || arguments.front() == "run";
    if (may_hold_password(argument) && !(is_database && follows_command)) {
      throw std::invalid_argument("argument " + std::to_string(index + 1) +
                                  " may hold a password, so it is not shown; give the database as one quoted value, "
                                  "as in `jobstream-postgres run --database URL`");
    }
  }
}

}  // namespace

void add_database_option(CLI::App& command, std::string& url) {
  const auto read = [&url](const std::string& value) {
    // A Secret that is made from a file has the editor's last line break.
    url = std::string(absl::StripAsciiWhitespace(value));
    if (url.empty()) throw std::invalid_argument("the value is empty");
    postgres::check_database_url(url);
  };
  add_value(command, "--database", "URL",
            "A libpq URL or connection string. JOBSTREAM_POSTGRES_DATABASE may give it, and libpq's PG* variables and "
            "password file fill in what it leaves out",
            read)
      ->envname("JOBSTREAM_POSTGRES_DATABASE");
}

}  // namespace jobstream::cli

int main(int argc, char** argv) {
  using namespace jobstream::cli;
  return run_program({.name = "jobstream-postgres",
                      .description = "A broker for jobstream that keeps its jobs in PostgreSQL.",
                      .example = "jobstream-postgres migrate --database postgresql://app@127.0.0.1/app",
                      .commands = {add_migrate_command, add_run_command},
                      .check_arguments = refuse_stray_passwords},
                     argc, argv);
}
