// The schema `jobstream` is a stored format. Each folder in migrations/ makes one version from the one before, and is
// never changed once it is released.
#pragma once

#include "sidecar/activator/postgres/database.hpp"
#include "sidecar/activator/postgres/job_row.hpp"

namespace jobstream::postgres {

inline constexpr std::size_t default_partitions = 16;

/// This program cannot use the schema as it is. The message says what to do.
class SchemaError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Migrated {
  int from_version = 0;
  int to_version = 0;
  std::size_t partitions = 0;
};

/// Applies the missing migrations in one transaction. Any number of processes may call it at once.
/// If `partitions` is given, a schema that has another number is refused.
Migrated migrate(Database& database, std::optional<std::size_t> partitions);

inline constexpr const char* select_schema_version = "SELECT coalesce(max(version), 0) FROM jobstream.migrations";

/// These throw SchemaError unless the version is this program's.
void check_schema_version(int version);
void check_schema(Database& database);

}  // namespace jobstream::postgres
