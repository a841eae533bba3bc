#include "codec/messages/replies.hpp"

namespace jobstream::codec {
namespace {

void write_result(ReplyWriter& /*reply*/, std::monostate /*nothing*/) {}

Incoming::Kind kind_of(std::string_view op) {
  if (op == "ok") return Incoming::Kind::ok;
  if (op == "events") return Incoming::Kind::events;
  return op == "error" ? Incoming::Kind::error : Incoming::Kind::unknown;
}

/// A later release may add kinds.
void read_known_controls(Cursor& cursor, std::vector<Control>& controls) {
  read_items(cursor, "controls", [&] {
    Cursor item = cursor;
    bool is_known = false;
    read_fields(cursor, "a control", [&](std::string_view name) {
      if (name == "kind") is_known = parse_enum<Control::Kind>(read_string(cursor, name)).has_value();
    });
    if (is_known) controls.push_back(read_control(item).control);
  });
}

}  // namespace

bool is_bare(const Result& result) {
  const auto* reported = std::get_if<Reported>(&result);
  if (reported == nullptr) return std::holds_alternative<std::monostate>(result);
  return reported->stale.empty() && reported->unconfirmed.empty() && reported->kept.empty();
}

Buffer write_ok(std::optional<std::uint64_t> id, const Result& result) {
  Buffer buffer;
  ReplyWriter reply(buffer, "ok", id);
  std::visit([&](const auto& alternative) { write_result(reply, alternative); }, result);
  return buffer;
}

Buffer write_error(std::optional<std::uint64_t> id, const Refusal& refusal) {
  Buffer buffer;
  ReplyWriter reply(buffer, "error", id);
  reply.field("code", name_of(refusal.code())).field("message", std::string_view(refusal.what()));
  return buffer;
}

void read_incoming(std::string_view body, Incoming& incoming) {
  incoming.events.clear();
  incoming = {.body = Value(body, "reply"), .events = std::move(incoming.events)};
  Cursor cursor(body, max_push_depth);
  read_fields(cursor, "a reply", [&](std::string_view name) {
    if (name == "op") incoming.kind = kind_of(read_string(cursor, name));
    if (name == "id") incoming.id = read_unsigned(cursor, name);
    if (name == "code") incoming.code = read_string(cursor, name);
    if (name == "message") incoming.message = read_string(cursor, name);
    if (name == "epoch") incoming.epoch = read_string(cursor, name);
    if (name == "seq") incoming.seq = read_unsigned(cursor, name);
    if (name == "ended") incoming.ended = read_string(cursor, name);
    if (name == "roster") incoming.roster = read_roster(cursor);
    if (name == "folded") incoming.folded = read_folded(cursor);
    if (name == "controls") read_known_controls(cursor, incoming.controls);
    if (name == "events") read_items(cursor, name, [&] { read_event(cursor, incoming.events.emplace_back()); });
  });
}

}  // namespace jobstream::codec
