// A gateway may ask for a bare `ok` to be folded into the next message that it gets anyway.
#pragma once

#include "codec/msgpack/cursor.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::codec {

/// Consecutive request IDs, each of which has succeeded with nothing to say.
struct Folded {
  [[nodiscard]] bool contains(std::uint64_t id) const { return first_id <= id && id <= last_id; }

  std::uint64_t first_id = 0;
  std::uint64_t last_id = 0;
};

/// Adds the field `folded` to a whole reply or push of the sidecar's own making.
void add_folded(Buffer& message, Folded folded);
Folded read_folded(Cursor& cursor);

}  // namespace jobstream::codec
