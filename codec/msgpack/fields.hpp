// Reads the protocol's field types off a cursor. A wrong one throws an `invalid` Refusal that names the field.
//
// The optionals here are not const, because GCC 12 would then keep them on the stack, and stall on each one.
#pragma once

#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "codec/base/key_view.hpp"
#include "codec/base/limits.hpp"
#include "codec/base/refusal.hpp"
#include "codec/base/text.hpp"
#include "codec/msgpack/cursor.hpp"

namespace jobstream::codec {

[[noreturn]] void reject_field(std::string_view field, std::string_view rule);
[[noreturn]] void reject_range(std::string_view field, std::uint64_t min, std::uint64_t max);
[[noreturn]] void reject_missing(std::string_view field);

inline void require(bool present, std::string_view field) {
  if (!present) reject_missing(field);
}

inline std::uint32_t enter_fields(Cursor& cursor, std::string_view field) {
  auto entries = cursor.enter_map();
  if (!entries) reject_field(field, "a map");
  return *entries;
}

template <class Read>
void read_remaining_fields(Cursor& cursor, std::string_view field, std::uint32_t count, Read&& read) {
  for (; count > 0; --count) {
    auto name = cursor.take_string();
    if (!name) reject_field(field, "a map with string keys");
    if (cursor.take_nil()) continue;
    const char* value = cursor.position();
    read(*name);
    if (cursor.position() == value) cursor.take_value();
  }
  cursor.leave();
}

/// Calls `read(name)` for each entry of a map, with the cursor on its value. Entries that are nil, and those that
/// `read` leaves unread, are skipped: that is how optional and unknown fields work everywhere.
template <class Read>
void read_fields(Cursor& cursor, std::string_view field, Read&& read) {
  read_remaining_fields(cursor, field, enter_fields(cursor, field), read);
}

template <class Read>
struct Field {
  std::string_view name;
  Read read;
};
template <class Read>
Field(const char*, Read) -> Field<Read>;

/// Like read_fields(), but faster for the items of a batch: entries that come in the order of `fields` are found
/// without a search. Mark the caller [[gnu::flatten]], so that the names are compared as constants.
template <class... Read>
void read_item_fields(Cursor& cursor, std::string_view item, Field<Read>... fields) {
  std::uint32_t left = enter_fields(cursor, item);
  const auto read_if_next = [&](auto& field) {
    if (left == 0 || !cursor.take_exactly(field.name)) return;
    --left;
    if (!cursor.take_nil()) field.read(field.name);
  };
  (read_if_next(fields), ...);
  read_remaining_fields(cursor, item, left,
                        [&](std::string_view name) { ((name == fields.name ? fields.read(name) : void()), ...); });
}

/// Calls `read()` for each item of an array.
template <class Read>
void read_items(Cursor& cursor, std::string_view field, Read&& read) {
  auto items = cursor.enter_array();
  if (!items) reject_field(field, "an array");
  for (std::uint32_t left = *items; left > 0; --left) read();
  cursor.leave();
}

inline std::uint64_t read_unsigned(Cursor& cursor, std::string_view field, std::uint64_t min = 0,
                                   std::uint64_t max = std::numeric_limits<std::uint64_t>::max()) {
  auto number = cursor.take_unsigned();
  if (!number || *number < min || *number > max) reject_range(field, min, max);
  return *number;
}

inline Millis read_millis(Cursor& cursor, std::string_view field, Millis min, Millis max) {
  return Millis(
      read_unsigned(cursor, field, static_cast<std::uint64_t>(min.count()), static_cast<std::uint64_t>(max.count())));
}

inline std::uint32_t read_attempt(Cursor& cursor, std::string_view field) {
  return static_cast<std::uint32_t>(read_unsigned(cursor, field, 0, UINT32_MAX));
}

inline std::uint32_t read_run(Cursor& cursor, std::string_view field) {
  return static_cast<std::uint32_t>(read_unsigned(cursor, field, 1, UINT32_MAX));
}

inline std::int32_t read_priority(Cursor& cursor, std::string_view field) {
  auto number = cursor.take_signed();
  if (!number || !std::in_range<std::int32_t>(*number))
    reject_field(field, "an integer from -2147483648 to 2147483647");
  return static_cast<std::int32_t>(*number);
}

/// Appends to `leases`.
inline void read_leases(Cursor& cursor, std::string_view field, std::vector<std::uint64_t>& leases) {
  read_items(cursor, field, [&] { leases.push_back(read_unsigned(cursor, field)); });
}

inline bool read_bool(Cursor& cursor, std::string_view field) {
  auto flag = cursor.take_bool();
  if (!flag) reject_field(field, "true or false");
  return *flag;
}

inline std::string_view read_string(Cursor& cursor, std::string_view field) {
  auto text = cursor.take_string();
  if (!text) reject_field(field, "a string");
  return *text;
}

/// For strings that other peers will decode: most decoders refuse a whole message if one string is not UTF-8.
inline std::string_view read_utf8(Cursor& cursor, std::string_view field) {
  const auto text = read_string(cursor, field);
  if (!is_utf8(text)) reject_field(field, "valid UTF-8");
  return text;
}

inline std::string_view read_name(Cursor& cursor, std::string_view field) {
  auto text = cursor.take_string();
  if (!text || !is_name(*text)) reject_field(field, name_rule);
  return *text;
}

inline std::string_view read_label(Cursor& cursor, std::string_view field) {
  auto text = cursor.take_string();
  if (!text || !is_label(*text)) reject_field(field, label_rule);
  return *text;
}

inline KeyView read_key(Cursor& cursor, std::string_view field) {
  if (auto number = cursor.take_unsigned()) return {.number = *number};
  auto text = cursor.take_string();
  if (!text || text->empty() || text->size() > max_label_bytes || !is_utf8(*text)) {
    reject_field(field, "an unsigned integer or 1 to 255 bytes of UTF-8");
  }
  return {.text = *text};
}

/// The bytes of a map with string keys and any values.
inline std::string_view read_variables(Cursor& cursor, std::string_view field) {
  const char* start = cursor.position();
  auto entries = cursor.enter_map();
  if (!entries) reject_field(field, "a map");
  if (!cursor.skip_named_values(*entries)) reject_field(field, "a map with string keys");
  cursor.leave();
  return cursor.since(start);
}

/// Whether a valid map keeps to `progress_rule`.
bool is_progress(std::string_view map);

/// A progress value, or the checkpoint that it becomes.
inline std::string_view read_progress(Cursor& cursor, std::string_view field) {
  const std::string_view value = read_variables(cursor, field);
  if (!is_progress(value)) reject_field(field, progress_rule);
  return value;
}

}  // namespace jobstream::codec
