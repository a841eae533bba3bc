#include "codec/msgpack/cursor.hpp"

#include <bit>
#include <utility>

#include "codec/base/refusal.hpp"

namespace jobstream::codec {

namespace {

/// A whole value's size by its first byte, or 0 if later bytes give the size.
constexpr auto fixed_sizes = [] {
  std::array<std::uint8_t, 256> sizes{};
  const auto set = [&sizes](unsigned tag, unsigned data_bytes) {
    sizes[tag] = static_cast<std::uint8_t>(1 + data_bytes);
  };
  for (unsigned tag = 0; tag < sizes.size(); ++tag) {
    if (tag < 0x80 || tag >= 0xe0 || tag == 0xc0 || tag == 0xc2 || tag == 0xc3) set(tag, 0);
    if (tag >= 0xa0 && tag <= 0xbf) set(tag, tag & 0x1fU);                // strings
    if (tag >= 0xca && tag <= 0xd3) set(tag, 1U << (tag & 3U));           // reals and integers
    if (tag >= 0xd4 && tag <= 0xd8) set(tag, 1 + (1U << (tag - 0xd4U)));  // extensions
  }
  return sizes;
}();

}  // namespace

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

// Skipping payloads is a hot loop. The position is passed by value, not kept in `at_`, so that it stays in a register.
inline const char* Cursor::after_value(const char* at) {
  const auto left_bytes = static_cast<std::size_t>(end_ - at);
  if (left_bytes >= 3) [[likely]] {
    const auto* bytes = reinterpret_cast<const unsigned char*>(at);
    // A short string is the usual value. Computing its size saves a table lookup that the next value would wait for.
    std::size_t size_bytes = 1U + (bytes[0] & 0x1fU);
    if ((bytes[0] & 0xe0U) == 0xa0 && size_bytes <= left_bytes) return at + size_bytes;
    size_bytes = fixed_sizes[bytes[0]];
    if (size_bytes == 0 && bytes[0] == 0xd9) size_bytes = 2U + bytes[1];
    if (size_bytes == 0 && bytes[0] == 0xda) size_bytes = 3U + boost::endian::load_big_u16(bytes + 1);
    if (size_bytes - 1 < left_bytes) [[likely]]
      return at + size_bytes;
  }
  at_ = at;
  skip_rare_value();
  return at_;
}

void Cursor::skip(std::uint64_t count) {
  const char* at = at_;
  for (; count > 0; --count) at = after_value(at);
  at_ = at;
}

bool Cursor::skip_named_values(std::uint32_t count) {
  const char* at = at_;
  for (; count > 0; --count) {
    const char* value = after_value(at);
    if (const auto tag = static_cast<std::uint8_t>(*at); (tag & 0xe0U) != 0xa0 && (tag < 0xd9 || tag > 0xdb))
      return false;
    at = after_value(value);
  }
  at_ = at;
  return true;
}

void Cursor::skip_rare_value() {
  const auto pairs = enter_map();
  if (const auto entries = pairs ? pairs : enter_array()) {
    skip(std::uint64_t{*entries} * (pairs ? 2 : 1));
    return leave();
  }
  if (take_long_string() || take_binary()) return;

  std::size_t size_bytes = fixed_sizes[peek()];
  // Extensions have a type byte before their data.
  if (take_tag(0xc7)) {
    size_bytes = std::size_t{1} + take_number<std::uint8_t>();
  } else if (take_tag(0xc8)) {
    size_bytes = std::size_t{1} + take_number<std::uint16_t>();
  } else if (take_tag(0xc9)) {
    size_bytes = std::size_t{1} + take_number<std::uint32_t>();
  }
  if (size_bytes == 0) reject("byte 0xc1 is not MessagePack");
  take_bytes(size_bytes);
}

void Cursor::reject(const char* problem) { throw Refusal(Code::malformed, problem); }

void Cursor::reject_truncated() { reject("the MessagePack ends in the middle of a value"); }

}  // namespace jobstream::codec
