#include "bus/c/conversions.hpp"

#include "bus/c/structs.hpp"
#include "codec/msgpack/fields.hpp"
#include "codec/msgpack/read_value.hpp"

namespace jobstream::c {

std::string_view view_of(jobstream_bytes bytes) {
  if (bytes.size == 0) return {};
  return {&required(bytes.data, "the data of bytes that have a size"), bytes.size};
}

std::vector<std::string> strings_of(const jobstream_bytes* list, std::size_t count) {
  std::vector<std::string> strings;
  for (std::size_t index = 0; index < count; ++index)
    strings.push_back(string_of((&required(list, "a list that has a count"))[index]));
  return strings;
}

std::string_view map_of(jobstream_bytes bytes, std::string_view field) {
  if (bytes.size == 0) return codec::empty_map;
  const auto read = [field](codec::Cursor& cursor) {
    const std::string_view map = codec::read_variables(cursor, field);
    if (!cursor.at_end()) codec::reject_field(field, "one map, with no bytes after it");
    return map;
  };
  return codec::read_value(view_of(bytes), read, codec::max_variables_depth);
}

Key key_of(const jobstream_key& key) { return key.text.size > 0 ? Key(string_of(key.text)) : Key(key.number); }

Connection connection_of(const jobstream_connection* connection) {
  if (connection == nullptr) return {};
  const jobstream_connection given = read_struct(connection);
  Connection made{.name = string_of(given.name),
                  .secret_key_file = string_of(given.secret_key_file),
                  .server_key_file = string_of(given.server_key_file),
                  .second_server_key_file = string_of(given.second_server_key_file)};
  if (given.namespace_name.size > 0) made.namespace_name = string_of(given.namespace_name);
  if (given.session_timeout_ms > 0) made.session_timeout = duration_of(given.session_timeout_ms);
  return made;
}

Millis duration_of(std::uint64_t milliseconds) {
  // It is longer than any limit, and can still be added to a clock.
  constexpr Millis longest = std::chrono::years(100);
  return Millis(std::min<std::uint64_t>(milliseconds, longest.count()));
}

std::uint64_t kind_of(const Notice& notice) {
  constexpr std::array kinds{JOBSTREAM_CONNECTED, JOBSTREAM_DISCONNECTED, JOBSTREAM_REFUSED, JOBSTREAM_REJECTED,
                             JOBSTREAM_LEFT};
  return kinds[static_cast<std::size_t>(notice.kind)];
}

}  // namespace jobstream::c
