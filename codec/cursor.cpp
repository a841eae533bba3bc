#include "codec/cursor.hpp"

#include <bit>
#include <utility>

#include "codec/protocol.hpp"

namespace jobstream::codec {

Value::Kind Cursor::kind() const {
  using Kind = Value::Kind;
  const std::uint8_t tag = peek();
  if (tag < 0x80 || tag >= 0xe0 || (tag >= 0xcc && tag <= 0xd3)) return Kind::integer;
  if (tag < 0x90 || tag >= 0xde) return Kind::map;
  if (tag < 0xa0 || tag >= 0xdc) return Kind::array;
  if (tag < 0xc0 || tag >= 0xd9) return Kind::string;
  if (tag == 0xc0) return Kind::nil;
  if (tag == 0xc1) reject("byte 0xc1 is not MessagePack");
  if (tag <= 0xc3) return Kind::boolean;
  if (tag <= 0xc6) return Kind::binary;
  return tag == 0xca || tag == 0xcb ? Kind::real : Kind::extension;
}

std::optional<std::int64_t> Cursor::take_signed() {
  const std::uint8_t tag = peek();
  if (tag < 0x80 || tag >= 0xe0 || take_tag(0xd0)) return take_number<std::int8_t>();
  if (take_tag(0xd1)) return take_number<std::int16_t>();
  if (take_tag(0xd2)) return take_number<std::int32_t>();
  if (take_tag(0xd3)) return take_number<std::int64_t>();
  if (tag < 0xcc || tag > 0xcf) return std::nullopt;

  Cursor ahead = *this;
  const std::uint64_t number = ahead.take_unsigned().value_or(0);
  if (!std::in_range<std::int64_t>(number)) return std::nullopt;
  *this = ahead;
  return static_cast<std::int64_t>(number);
}

std::optional<std::uint64_t> Cursor::take_unsigned_in_signed_form() {
  Cursor ahead = *this;
  const auto number = ahead.take_signed();
  if (!number || *number < 0) return std::nullopt;
  *this = ahead;
  return static_cast<std::uint64_t>(*number);
}

std::optional<double> Cursor::take_real() {
  if (take_tag(0xca)) return std::bit_cast<float>(take_number<std::uint32_t>());
  if (take_tag(0xcb)) return std::bit_cast<double>(take_number<std::uint64_t>());
  return std::nullopt;
}

std::optional<std::string_view> Cursor::take_binary() { return take_sized(0xc4); }

std::optional<std::string_view> Cursor::take_long_string() { return take_sized(0xd9); }

std::optional<std::string_view> Cursor::take_sized(unsigned one_byte_size_tag) {
  if (take_tag(one_byte_size_tag)) return take_bytes(take_number<std::uint8_t>());
  if (take_tag(one_byte_size_tag + 1)) return take_bytes(take_number<std::uint16_t>());
  if (take_tag(one_byte_size_tag + 2)) return take_bytes(take_number<std::uint32_t>());
  return std::nullopt;
}

void Cursor::skip_longer_value() {
  if (const auto pairs = enter_map()) return skip_entries(std::uint64_t{2} * *pairs);
  if (const auto items = enter_array()) return skip_entries(*items);

  std::size_t size_bytes = 0;
  switch (const auto tag = take_number<std::uint8_t>()) {
    case 0xc0:
    case 0xc2:
    case 0xc3: break;
    case 0xcc:
    case 0xd0: size_bytes = 1; break;
    case 0xcd:
    case 0xd1: size_bytes = 2; break;
    case 0xca:
    case 0xce:
    case 0xd2: size_bytes = 4; break;
    case 0xcb:
    case 0xcf:
    case 0xd3: size_bytes = 8; break;
    case 0xc4:
    case 0xd9: size_bytes = take_number<std::uint8_t>(); break;
    case 0xc5:
    case 0xda: size_bytes = take_number<std::uint16_t>(); break;
    case 0xc6:
    case 0xdb: size_bytes = take_number<std::uint32_t>(); break;
    // Extensions have a type byte before their data.
    case 0xc7: size_bytes = std::size_t{1} + take_number<std::uint8_t>(); break;
    case 0xc8: size_bytes = std::size_t{1} + take_number<std::uint16_t>(); break;
    case 0xc9: size_bytes = std::size_t{1} + take_number<std::uint32_t>(); break;
    case 0xd4:
    case 0xd5:
    case 0xd6:
    case 0xd7:
    case 0xd8: size_bytes = 1 + (1U << (tag - 0xd4U)); break;
    default: reject("byte 0xc1 is not MessagePack");
  }
  take_bytes(size_bytes);
}

void Cursor::skip_entries(std::uint64_t count) {
  for (; count > 0; --count) take_value();
  leave();
}

void Cursor::reject(const char* problem) { throw Refusal(Code::malformed, problem); }

void Cursor::reject_truncated() { reject("the MessagePack ends in the middle of a value"); }

}  // namespace jobstream::codec
