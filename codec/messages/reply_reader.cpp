#include "codec/messages/replies.hpp"
#include "codec/msgpack/fields.hpp"

namespace jobstream::codec {
namespace {

Incoming::Kind kind_of(std::string_view op) {
  if (op == "ok") return Incoming::Kind::ok;
  if (op == "events") return Incoming::Kind::events;
  return op == "error" ? Incoming::Kind::error : Incoming::Kind::unknown;
}

std::vector<std::string> strings_of(Value array) {
  std::vector<std::string> strings;
  for (const Value item : array.items()) strings.push_back(item.as<std::string>());
  return strings;
}

std::optional<std::vector<Key>> remembered_keys_of(Value reply) {
  const auto list = reply.find("remembered_keys");
  if (!list || list->kind() == Value::Kind::nil) return std::nullopt;
  std::vector<Key> keys;
  Cursor cursor(list->msgpack(), max_push_depth);
  read_items(cursor, "remembered_keys", [&] { keys.push_back(read_key(cursor, "a remembered key").to_key()); });
  return keys;
}

}  // namespace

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
    if (name == "events") read_items(cursor, name, [&] { read_event(cursor, incoming.events.emplace_back()); });
  });
}

Welcome read_welcome(Value reply) {
  return {.session = reply["session"].as<std::string>(),
          .epoch = reply["epoch"].as<std::string>(),
          .heartbeat = Millis(std::max(reply["heartbeat_ms"].as<std::uint32_t>(), 1U)),
          .session_timeout = Millis(reply["session_timeout_ms"].as<std::uint32_t>()),
          .max_job_bytes = reply["max_job_bytes"].as<std::size_t>(),
          .max_message_bytes = reply["max_message_bytes"].as<std::size_t>(),
          .push = reply.get_or<std::string>("push", ""),
          .topic = reply.get_or<std::string>("topic", ""),
          .remembered = reply.get_or("remembered", false),
          .remembered_keys = remembered_keys_of(reply),
          .draining = reply.get_or("draining", false)};
}

Properties read_properties(Value properties) {
  return {.lease = Millis(properties["lease_ms"].as<std::int64_t>()),
          .worker_name = properties["worker_name"].as<std::string>(),
          .fetch_variables = strings_of(properties["fetch_variables"]),
          .tenants = strings_of(properties["tenants"]),
          .reclaim = Millis(properties["reclaim_ms"].as<std::int64_t>())};
}

}  // namespace jobstream::codec
