#include "jobstream/value.hpp"

#include "codec/msgpack/fields.hpp"
#include "codec/msgpack/json.hpp"
#include "codec/msgpack/read_value.hpp"

namespace jobstream {
namespace {

using codec::Cursor;
using codec::read_value;

/// Visits every entry, the nil ones too.
template <class Visit>
void visit_entries(std::string_view msgpack, std::string_view what, Visit&& visit) {
  read_value(msgpack, [&](Cursor& cursor) {
    const auto entries = cursor.enter_map();
    if (!entries) codec::reject_field(codec::printable(what), "a map");
    for (std::uint32_t left = *entries; left > 0; --left) {
      const auto name = cursor.take_string();
      if (!name) codec::reject_field(codec::printable(what), "a map with string keys");
      visit(*name, Value(cursor.take_value(), *name));
    }
  });
}

}  // namespace

Value::Kind Value::kind() const {
  return read_value(msgpack_, [](Cursor& cursor) { return cursor.kind(); });
}

bool Value::as_bool() const {
  if (const auto flag = read_value(msgpack_, [](Cursor& cursor) { return cursor.take_bool(); })) return *flag;
  reject("is not true or false");
}

std::int64_t Value::as_signed() const {
  if (const auto number = read_value(msgpack_, [](Cursor& cursor) { return cursor.take_signed(); })) return *number;
  reject(kind() == Kind::integer ? "is out of range" : "is not an integer");
}

std::uint64_t Value::as_unsigned() const {
  if (const auto number = read_value(msgpack_, [](Cursor& cursor) { return cursor.take_unsigned(); })) return *number;
  reject(kind() == Kind::integer ? "is out of range" : "is not an integer");
}

double Value::as_double() const {
  return read_value(msgpack_, [this](Cursor& cursor) {
    if (const auto real = cursor.take_real()) return *real;
    if (const auto number = cursor.take_signed()) return static_cast<double>(*number);
    if (const auto number = cursor.take_unsigned()) return static_cast<double>(*number);
    reject("is not a number");
  });
}

std::string_view Value::as_bytes() const {
  return read_value(msgpack_, [this](Cursor& cursor) {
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
  read_value(msgpack_, [&](Cursor& cursor) {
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
  return read_value(msgpack_, [](Cursor& cursor) { return codec::msgpack_to_json(cursor.take_value()); });
}

}  // namespace jobstream
