// `cancel` takes a broker's jobs back.
#pragma once

#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

inline List<KeyView> read_cancel(RequestReader& request) {
  return request.read_list<KeyView>("keys", [](Cursor& cursor) { return read_key(cursor, "key"); });
}

}  // namespace jobstream::codec
