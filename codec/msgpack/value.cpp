#include "jobstream/value.hpp"

#include "codec/msgpack/fields.hpp"
#include "codec/msgpack/json.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream {
namespace {

using codec::Cursor;

/// Runs `read` on a cursor over `msgpack`, and reports bad bytes in the public error type.
template <class Read>
auto reading(std::string_view msgpack, Read&& read, int max_depth = codec::max_push_depth) {
  try {
    Cursor cursor(msgpack, max_depth);
    return read(cursor);
  } catch (const codec::Refusal& refusal) {
    throw ValueError(refusal.what());
  }
}

/// Visits every entry, the nil ones too.
template <class Visit>
void visit_entries(std::string_view msgpack, std::string_view what, Visit&& visit) {
  reading(msgpack, [&](Cursor& cursor) {
    const auto entries = cursor.enter_map();
    if (!entries) codec::reject_field(codec::printable(what), "a map");
    for (std::uint32_t left = *entries; left > 0; --left) {
      const auto name = cursor.take_string();
      if (!name) codec::reject_field(codec::printable(what), "a map with string keys");
      visit(*name, Value(cursor.take_value(), *name));
    }
  });
}

template <class T>
Variables& set_packed(Variables& variables, std::string_view name, const T& value) {
  codec::Buffer packed;
  codec::Writer(packed).put(value);
  return variables.set(name, Value(packed.view()));
}

void require_utf8(std::string_view name, std::string_view text) {
  if (!codec::is_utf8(text)) throw ValueError(codec::excerpt(name) + " is not UTF-8; use set_binary for bytes");
}

}  // namespace

Value::Kind Value::kind() const {
  return reading(msgpack_, [](Cursor& cursor) { return cursor.kind(); });
}

bool Value::as_bool() const {
  if (const auto flag = reading(msgpack_, [](Cursor& cursor) { return cursor.take_bool(); })) return *flag;
  reject("is not true or false");
}

std::int64_t Value::as_signed() const {
  if (const auto number = reading(msgpack_, [](Cursor& cursor) { return cursor.take_signed(); })) return *number;
  reject(kind() == Kind::integer ? "is out of range" : "is not an integer");
}

std::uint64_t Value::as_unsigned() const {
  if (const auto number = reading(msgpack_, [](Cursor& cursor) { return cursor.take_unsigned(); })) return *number;
  reject(kind() == Kind::integer ? "is out of range" : "is not an integer");
}

double Value::as_double() const {
  return reading(msgpack_, [this](Cursor& cursor) {
    if (const auto real = cursor.take_real()) return *real;
    if (const auto number = cursor.take_signed()) return static_cast<double>(*number);
    if (const auto number = cursor.take_unsigned()) return static_cast<double>(*number);
    reject("is not a number");
  });
}

std::string_view Value::as_bytes() const {
  return reading(msgpack_, [this](Cursor& cursor) {
    if (const auto text = cursor.take_string()) return *text;
    if (const auto bytes = cursor.take_binary()) return *bytes;
    reject("is not a string");
  });
}

void Value::reject(std::string_view problem) const {
  throw ValueError(codec::excerpt(name_) + ' ' + std::string(problem));
}

std::optional<Value> Value::find(std::string_view name) const {
  std::optional<Value> found;
  visit_entries(msgpack_, name_, [&](std::string_view entry, Value value) {
    if (entry == name) found = value;
  });
  return found;
}

Value Value::operator[](std::string_view name) const {
  if (const auto found = find(name)) return *found;
  reject("has no " + codec::excerpt(name));
}

std::vector<Value> Value::items() const {
  std::vector<Value> items;
  reading(msgpack_, [&](Cursor& cursor) {
    codec::read_items(cursor, codec::printable(name_), [&] { items.emplace_back(cursor.take_value(), name_); });
  });
  return items;
}

std::vector<std::pair<std::string_view, Value>> Value::entries() const {
  std::vector<std::pair<std::string_view, Value>> entries;
  visit_entries(msgpack_, name_, [&](std::string_view name, Value value) { entries.emplace_back(name, value); });
  return entries;
}

std::string Value::to_json() const {
  return reading(msgpack_, [](Cursor& cursor) { return codec::msgpack_to_json(cursor.take_value()); });
}

Variables::Variables(Value map)
    : msgpack_(reading(
          map.msgpack(), [](Cursor& cursor) { return codec::read_variables(cursor, "variables"); },
          codec::max_variables_depth)) {}

Variables Variables::from_json(std::string_view json) { return Variables(Value(codec::json_to_msgpack(json).view())); }

Variables& Variables::set(std::string_view name, Value value) {
  require_utf8(name, name);
  const auto checked = reading(
      value.msgpack(), [](Cursor& cursor) { return cursor.take_value(); }, codec::max_variables_depth - 1);

  auto others = view().entries();
  std::erase_if(others, [&](const auto& entry) { return entry.first == name; });
  codec::Buffer rewritten;
  codec::Writer writer(rewritten);
  writer.map(others.size() + 1);
  for (const auto& [other_name, other] : others) writer.field(other_name, codec::Packed{other.msgpack()});
  writer.field(name, codec::Packed{checked});
  msgpack_ = rewritten.view();
  return *this;
}

Variables& Variables::set(std::string_view name, std::string_view utf8) {
  require_utf8(name, utf8);
  return set_packed(*this, name, utf8);
}

Variables& Variables::set_binary(std::string_view name, std::string_view bytes) {
  codec::Buffer packed;
  codec::Writer(packed).binary(bytes);
  return set(name, Value(packed.view()));
}

Variables& Variables::set(std::string_view name, double number) { return set_packed(*this, name, number); }
Variables& Variables::set_bool(std::string_view name, bool flag) { return set_packed(*this, name, flag); }
Variables& Variables::set_signed(std::string_view name, std::int64_t number) { return set_packed(*this, name, number); }
Variables& Variables::set_unsigned(std::string_view name, std::uint64_t number) {
  return set_packed(*this, name, number);
}

}  // namespace jobstream
