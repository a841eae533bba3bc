#include <cmath>
#include <msgpack/object.hpp>
#include <msgpack/unpack.hpp>

#include "codec/messages/protocol.hpp"
#include "codec/msgpack/cursor.hpp"
#include "tests/fuzz/targets.hpp"

namespace jobstream::fuzz {
namespace {

constexpr int compared_depth = 40;

bool reads_the_same(codec::Cursor& cursor, const msgpack::object& object);

bool reads_the_same_entries(codec::Cursor& cursor, const msgpack::object& object) {
  const bool is_map = object.type == msgpack::type::MAP;
  const std::uint32_t size = is_map ? object.via.map.size : object.via.array.size;
  bool same = (is_map ? cursor.enter_map() : cursor.enter_array()) == size;
  for (std::uint32_t index = 0; same && index < size; ++index) {
    same = is_map ? reads_the_same(cursor, object.via.map.ptr[index].key) &&
                        reads_the_same(cursor, object.via.map.ptr[index].val)
                  : reads_the_same(cursor, object.via.array.ptr[index]);
  }
  cursor.leave();
  return same;
}

bool reads_the_same(codec::Cursor& cursor, const msgpack::object& object) {
  const auto& via = object.via;
  switch (object.type) {
    case msgpack::type::NIL: return cursor.take_nil();
    case msgpack::type::BOOLEAN: return cursor.take_bool() == via.boolean;
    case msgpack::type::POSITIVE_INTEGER: return cursor.take_unsigned() == via.u64;
    case msgpack::type::NEGATIVE_INTEGER: return !cursor.take_unsigned() && cursor.take_signed() == via.i64;
    case msgpack::type::STR: return cursor.take_string() == std::string_view(via.str.ptr, via.str.size);
    case msgpack::type::BIN: return cursor.take_binary() == std::string_view(via.bin.ptr, via.bin.size);
    case msgpack::type::EXT:
      return cursor.kind() == Value::Kind::extension &&
             cursor.take_value().ends_with(std::string_view(via.ext.ptr, via.ext.size + 1));
    case msgpack::type::ARRAY:
    case msgpack::type::MAP: return reads_the_same_entries(cursor, object);
    default: {
      const auto real = cursor.take_real();
      return real && (*real == via.f64 || (std::isnan(*real) && std::isnan(via.f64)));
    }
  }
}

}  // namespace

void compare_cursor_with_unpack(std::string_view input) {
  std::optional<std::size_t> cursor_end;
  try {
    cursor_end = codec::Cursor(input, compared_depth).take_value().size();
  } catch (const codec::Refusal& refusal) {
    // The two count depth differently, and the cursor's count has a test of its own.
    if (std::string_view(refusal.what()).ends_with("too deep")) return;
  }

  std::size_t unpack_end = 0;
  msgpack::object_handle unpacked;
  try {
    const std::size_t size = input.size();
    unpacked = msgpack::unpack(input.data(), size, unpack_end, nullptr, nullptr,
                               msgpack::unpack_limit(size, size, size, size, size, std::size_t{2} * compared_depth));
  } catch (const msgpack::unpack_error&) {
    return expect(!cursor_end, "the cursor refuses what msgpack refuses");
  }
  expect(cursor_end == unpack_end, "the cursor ends a value where msgpack does");
  codec::Cursor cursor(input, compared_depth);
  expect(reads_the_same(cursor, unpacked.get()), "the cursor reads the values that msgpack does");
}

}  // namespace jobstream::fuzz
