#include "codec/messages/folded.hpp"

#include "codec/messages/protocol.hpp"
#include "codec/msgpack/fields.hpp"

namespace jobstream::codec {

void add_folded(Buffer& message, Folded folded) {
  // Each of these messages starts with Writer::open_map(), whose length can be changed in place.
  constexpr std::size_t length_at = 1;
  const std::uint32_t fields = Cursor(message.view(), max_push_depth).enter_map().value_or(0);
  Writer writer(message);
  writer.set_length(length_at, fields + 1);
  writer.put("folded").array(2).put(folded.first_id).put(folded.last_id);
}

Folded read_folded(Cursor& cursor) {
  if (cursor.enter_array() != 2) reject_field("folded", "a first and a last ID");
  Folded folded;
  folded.first_id = read_unsigned(cursor, "folded");
  folded.last_id = read_unsigned(cursor, "folded");
  cursor.leave();
  return folded;
}

}  // namespace jobstream::codec
