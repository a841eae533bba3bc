#include "sidecar/activator/postgres/stored_controls.hpp"

#include "codec/messages/control.hpp"

namespace jobstream::postgres {

std::vector<Control> load_controls(Database& database) {
  const auto results =
      database.read({{"SELECT kind, name, lifted, per_second, until_unix_ms, set_at_unix_ms, set_by "
                      "FROM jobstream.controls ORDER BY lifted, set_at_unix_ms DESC LIMIT $1",
                      {bigint(codec::max_controls)}}});
  const Result& rows = results.front();
  constexpr auto& kinds = codec::names<Control::Kind>;
  std::vector<Control> controls;
  for (int row = 0; row < rows.rows(); ++row) {
    const auto kind = std::ranges::find(kinds, rows.at(row, 0).bytes());
    if (kind == kinds.end()) continue;
    controls.push_back({.kind = static_cast<Control::Kind>(kind - kinds.begin()),
                        .name = std::string(rows.at(row, 1).bytes()),
                        .lifted = rows.at(row, 2).boolean(),
                        .per_second = rows.at(row, 3).double_precision(),
                        .until_unix_ms = static_cast<std::uint64_t>(rows.at(row, 4).bigint()),
                        .set_at_unix_ms = static_cast<std::uint64_t>(rows.at(row, 5).bigint()),
                        .by = std::string(rows.at(row, 6).bytes())});
  }
  return controls;
}

void store_control(Database& database, const Control& control) {
  const std::string kind(codec::names<Control::Kind>.at(static_cast<std::size_t>(control.kind)));
  database.write({{"SELECT jobstream.store_control($1, $2, $3, $4, $5, $6, $7)",
                   {text(kind), text(control.name), boolean(control.lifted), double_precision(control.per_second),
                    bigint(control.until_unix_ms), bigint(control.set_at_unix_ms), text(control.by)}}});
}

}  // namespace jobstream::postgres
