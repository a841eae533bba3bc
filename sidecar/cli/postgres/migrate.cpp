#include <fmt/format.h>

#include "sidecar/activator/postgres/schema.hpp"
#include "sidecar/cli/postgres/commands.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

struct MigrateOptions {
  std::string database_url;
  std::size_t partitions = postgres::default_partitions;
};

std::string describe(const postgres::Migrated& migrated) {
  const auto [from, to, partitions] = migrated;
  if (from == 0) return fmt::format("created the schema jobstream: version {}, {} partitions", to, partitions);
  if (from == to) return fmt::format("the schema jobstream is up to date: version {}, {} partitions", to, partitions);
  return fmt::format("upgraded the schema jobstream from version {} to {}", from, to);
}

}  // namespace

Command add_migrate_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("migrate", "Make or upgrade the schema `jobstream`");
  const auto options = std::make_shared<MigrateOptions>();
  add_database_option(command, options->database_url);
  const CLI::Option* partitions = add_count(
      command, "--partitions", "Of a new schema: the most pods that can share its jobs. It cannot change later",
      options->partitions, 1, postgres::max_partitions);
  return {command, "jobstream-postgres migrate --database postgresql://app@127.0.0.1/app", [options, partitions] {
            postgres::Database database(options->database_url);
            const auto wanted = partitions->count() > 0 ? std::optional(options->partitions) : std::nullopt;
            print(describe(postgres::migrate(database, wanted)));
            return 0;
          }};
}

}  // namespace jobstream::cli
