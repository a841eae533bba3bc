// `cancel_job` is an operator's cancel of one broker's job.
#pragma once

#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

struct CancelJob {
  std::string_view broker;
  KeyView key;
};

inline CancelJob read_cancel_job(RequestReader& request) {
  std::string_view broker;
  std::optional<KeyView> key;
  request.read_arguments([&](Cursor& cursor, std::string_view name) {
    if (name == "broker") broker = read_name(cursor, name);
    if (name == "key") key = read_key(cursor, name);
  });
  require(!broker.empty(), "broker");
  if (!key) reject_missing("key");
  return {broker, *key};
}

struct Cancelled {
  bool found = false;
};

inline void write_result(ReplyWriter& reply, const Cancelled& cancelled) { reply.field("cancelled", cancelled.found); }

}  // namespace jobstream::codec
