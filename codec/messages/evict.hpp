// `evict` ends a gateway's session.
#pragma once

#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

struct Evict {
  std::string_view gateway;
  std::optional<std::string_view> epoch;
};

Evict read_evict(RequestReader& request);

struct Evicted {
  bool found = false;
  std::uint64_t workers = 0;
};

void write_result(ReplyWriter& reply, const Evicted& evicted);

}  // namespace jobstream::codec
