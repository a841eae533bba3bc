#pragma once

#include "codec/base/limits.hpp"
#include "codec/base/refusal.hpp"
#include "codec/msgpack/cursor.hpp"

namespace jobstream::codec {

/// Runs `read` on a cursor over `msgpack`, and reports bad bytes in the public error type.
template <class Read>
auto read_value(std::string_view msgpack, Read&& read, int max_depth = max_push_depth) {
  try {
    Cursor cursor(msgpack, max_depth);
    return read(cursor);
  } catch (const Refusal& refusal) {
    throw ValueError(refusal.what());
  }
}

}  // namespace jobstream::codec
