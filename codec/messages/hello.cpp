#include "codec/messages/hello.hpp"

namespace jobstream::codec {
namespace {

std::optional<std::vector<Key>> remembered_keys_of(Value reply) {
  const auto list = reply.find("remembered_keys");
  if (!list || list->kind() == Value::Kind::nil) return std::nullopt;
  std::vector<Key> keys;
  Cursor cursor(list->msgpack(), max_push_depth);
  read_items(cursor, "remembered_keys", [&] { keys.push_back(read_key(cursor, "a remembered key").to_key()); });
  return keys;
}

constexpr std::array feature_names{
    std::pair("moves", &Features::moves),     std::pair("confirmations", &Features::confirmations),
    std::pair("pulls", &Features::pulls),     std::pair("steering", &Features::steering),
    std::pair("folding", &Features::folding), std::pair("large_pushes", &Features::large_pushes)};

std::vector<std::string_view> names_of(Features features) {
  std::vector<std::string_view> listed;
  for (const auto& [name, feature] : feature_names) {
    if (features.*feature) listed.emplace_back(name);
  }
  return listed;
}

Features read_features(Cursor& cursor) {
  Features features;
  read_items(cursor, "features", [&] {
    const std::string_view listed = read_string(cursor, "a feature");
    for (const auto& [name, feature] : feature_names) features.*feature |= listed == name;
  });
  return features;
}

void read_additions(Value reply, Welcome& welcome) {
  Cursor cursor(reply.msgpack(), max_push_depth);
  read_fields(cursor, "a reply", [&](std::string_view name) {
    if (name == "features") welcome.features = read_features(cursor);
    if (name == "sidecar") welcome.sidecar = read_name(cursor, name);
    if (name == "uptime_ms") welcome.uptime = read_millis(cursor, name, Millis(0), 100 * max_lease);
    if (name == "roster") welcome.roster = read_roster(cursor);
  });
}

}  // namespace

RequestDraft draft_hello(const Hello& hello) {
  RequestDraft draft(Op::hello);
  draft.field("version", protocol_version).field("role", name_of(hello.role));
  draft.field("name", hello.name).field("namespace", hello.space);
  if (hello.session_timeout) draft.field("session_timeout_ms", *hello.session_timeout);
  if (hello.create) draft.field("create", true);
  if (hello.progress) draft.field("progress", true);
  if (hello.list_remembered) draft.field("list_remembered", true);
  if (hello.features.any()) draft.field("features", names_of(hello.features));
  if (hello.term != no_term) draft.field("term", hello.term);
  if (hello.roster) {
    Writer writer = draft.start_field("roster");
    write_roster(writer, *hello.roster);
  }
  return draft;
}

Hello read_hello(RequestReader& request) {
  Cursor at_version = request.find_field("version");
  if (const auto version = read_unsigned(at_version, "version"); version != protocol_version) {
    throw Refusal(Code::unsupported_version, "this sidecar speaks version 1, not " + std::to_string(version));
  }
  Hello hello;
  std::optional<Role> role;
  request.read_arguments([&](Cursor& cursor, std::string_view name) {
    if (name == "role") role = parse_enum<Role>(read_string(cursor, name));
    if (name == "name") hello.name = read_name(cursor, name);
    if (name == "namespace") hello.space = read_name(cursor, name);
    if (name == "session_timeout_ms") hello.session_timeout = read_millis(cursor, name, Millis(1), max_session_timeout);
    if (name == "create") hello.create = read_bool(cursor, name);
    if (name == "progress") hello.progress = read_bool(cursor, name);
    if (name == "list_remembered") hello.list_remembered = read_bool(cursor, name);
    if (name == "features") hello.features = read_features(cursor);
    if (name == "term") hello.term = read_unsigned(cursor, name, 1);
    if (name == "roster") hello.roster = read_roster(cursor);
  });
  if (!role) reject_field("role", "gateway, broker or operator");
  require(!hello.name.empty(), "name");
  hello.role = *role;
  return hello;
}

void write_result(ReplyWriter& reply, const Welcome& welcome) {
  reply.field("session", welcome.session).field("epoch", welcome.epoch);
  reply.field("heartbeat_ms", welcome.heartbeat).field("session_timeout_ms", welcome.session_timeout);
  reply.field("max_job_bytes", welcome.max_job_bytes).field("max_message_bytes", welcome.max_message_bytes);
  if (!welcome.topic.empty()) reply.field("push", welcome.push).field("topic", welcome.topic);
  if (welcome.remembered) reply.field("remembered", true);
  if (const auto& keys = welcome.remembered_keys) {
    Writer& writer = reply.start_field("remembered_keys").array(keys->size());
    for (const Key& key : *keys) writer.put(KeyView::of(key));
  }
  if (welcome.draining) reply.field("draining", true);
  if (welcome.features.any()) reply.field("features", names_of(welcome.features));
  if (welcome.features.moves) reply.field("sidecar", welcome.sidecar).field("uptime_ms", welcome.uptime);
  if (welcome.roster) write_roster(reply.start_field("roster"), *welcome.roster);
}

Welcome read_welcome(Value reply) {
  Welcome welcome{.session = reply["session"].as<std::string>(),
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
  read_additions(reply, welcome);
  return welcome;
}

}  // namespace jobstream::codec
