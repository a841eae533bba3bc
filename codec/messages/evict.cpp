#include "codec/messages/evict.hpp"

namespace jobstream::codec {

Evict read_evict(RequestReader& request) {
  Evict evict;
  request.read_arguments([&](Cursor& cursor, std::string_view name) {
    if (name == "gateway") evict.gateway = read_name(cursor, name);
    if (name == "epoch") evict.epoch = read_string(cursor, name);
  });
  require(!evict.gateway.empty(), "gateway");
  return evict;
}

void write_result(ReplyWriter& reply, const Evicted& evicted) {
  reply.field("removed", evicted.workers).field("evicted", evicted.found);
}

}  // namespace jobstream::codec
