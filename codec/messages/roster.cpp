#include "codec/messages/roster.hpp"

#include "codec/msgpack/fields.hpp"

namespace jobstream::codec {

void write_roster(Writer& writer, const Roster& roster) {
  writer.map(3).field("instance", roster.instance).field("version", roster.version).field("digest", roster.digest);
}

Roster read_roster(Cursor& cursor) {
  Roster roster;
  read_fields(cursor, "roster", [&](std::string_view name) {
    if (name == "instance") roster.instance = read_unsigned(cursor, name, 1);
    if (name == "version") roster.version = read_unsigned(cursor, name);
    if (name == "digest") roster.digest = read_unsigned(cursor, name);
  });
  require(roster.instance != 0, "roster.instance");
  return roster;
}

}  // namespace jobstream::codec
