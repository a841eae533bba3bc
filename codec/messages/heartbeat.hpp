// `heartbeat` keeps a session alive.
#pragma once

#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

struct Heartbeat {
  /// How many more jobs a broker has found too large to offer. The sidecar only counts them.
  std::uint32_t too_large = 0;
};

inline RequestDraft draft_heartbeat(const Heartbeat& heartbeat) {
  RequestDraft draft(Op::heartbeat);
  if (heartbeat.too_large > 0) draft.field("too_large", heartbeat.too_large);
  return draft;
}

inline Heartbeat read_heartbeat(RequestReader& request) {
  Heartbeat heartbeat;
  request.read_arguments([&](Cursor& cursor, std::string_view name) {
    if (name == "too_large")
      heartbeat.too_large = static_cast<std::uint32_t>(read_unsigned(cursor, name, 0, UINT32_MAX));
  });
  return heartbeat;
}

}  // namespace jobstream::codec
