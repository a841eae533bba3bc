#include "sidecar/activator/postgres/schema.hpp"

#include <fmt/format.h>

#include <array>

namespace jobstream::postgres {
namespace {

constexpr std::array migrations{
#include "migrations.inc"
};
constexpr int latest_version = static_cast<int>(migrations.size());

// to_regclass() could answer from a cache that is older than the lock which migrate() has just waited for.
constexpr const char* select_has_schema =
    "SELECT count(*)::integer FROM pg_tables WHERE schemaname = 'jobstream' AND tablename = 'migrations'";

int select_number(Database& database, const char* query) {
  return std::stoi(std::string(database.run_script(query).only().bytes()));
}

void create_schema(Database& database) {
  // An administrator may have made the schema for a role that cannot, and IF NOT EXISTS would still need that right.
  if (select_number(database, "SELECT count(*) FROM pg_namespace WHERE nspname = 'jobstream'") == 0)
    database.run_script("CREATE SCHEMA jobstream");
  database.run_script(
      "CREATE TABLE jobstream.migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())");
}

}  // namespace

Migrated migrate(Database& database, std::optional<std::size_t> partitions) {
  // The timeout frees the others if this process freezes with the lock.
  database.run_script(
      fmt::format("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s';"
                  "SET LOCAL search_path = pg_catalog; SET LOCAL jobstream.partitions = {};"
                  "SELECT pg_advisory_xact_lock(hashtext('jobstream.migrate'), 0)",
                  partitions.value_or(default_partitions)));
  if (select_number(database, select_has_schema) == 0) create_schema(database);
  const int found_version = select_number(database, select_schema_version);
  if (found_version > latest_version) check_schema_version(found_version);
  for (int version = found_version + 1; version <= latest_version; ++version) {
    database.run_script(migrations.at(static_cast<std::size_t>(version - 1)));
    database.run_script(fmt::format("INSERT INTO jobstream.migrations VALUES ({})", version));
  }
  const auto stored = static_cast<std::size_t>(select_number(database, "SELECT partitions FROM jobstream.settings"));
  if (partitions.value_or(stored) != stored)
    throw SchemaError(fmt::format("the schema has {} partitions, which cannot change; leave out --partitions", stored));
  database.run_script("COMMIT");
  return {found_version, latest_version, stored};
}

void check_schema_version(int version) {
  if (version == 0) throw SchemaError("the database has no jobstream schema; run `jobstream-postgres migrate` first");
  if (version == latest_version) return;
  const bool is_newer = version > latest_version;
  throw SchemaError(fmt::format("the schema jobstream has version {}, which is {} than this program's version {}; {}",
                                version, is_newer ? "newer" : "older", latest_version,
                                is_newer ? "upgrade jobstream-postgres" : "run `jobstream-postgres migrate` first"));
}

void check_schema(Database& database) {
  const bool has_schema = database.read({{select_has_schema}})[0].only().integer() > 0;
  check_schema_version(has_schema ? database.read({{select_schema_version}})[0].only().integer() : 0);
}

}  // namespace jobstream::postgres
