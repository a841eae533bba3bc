#pragma once

#include <boost/endian/conversion.hpp>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "jobstream/value.hpp"

namespace jobstream::codec {

inline constexpr std::string_view empty_map = "\x80";

/// Reads MessagePack in place, and never past its end. A `take` that meets another type consumes nothing and returns
/// nothing. Bytes that are not MessagePack throw a `malformed` Refusal.
class Cursor {
 public:
  /// `max_depth` is how many maps and arrays may nest.
  Cursor(std::string_view bytes, int max_depth)
      : at_(bytes.data()), end_(bytes.data() + bytes.size()), depth_left_(max_depth) {}

  [[nodiscard]] bool at_end() const { return at_ == end_; }
  [[nodiscard]] const char* position() const { return at_; }
  [[nodiscard]] std::string_view since(const char* start) const { return {start, at_}; }
  [[nodiscard]] Value::Kind kind() const;

  bool take_nil() { return take_tag(0xc0); }

  std::optional<bool> take_bool() {
    if (take_tag(0xc2)) return false;
    if (take_tag(0xc3)) return true;
    return std::nullopt;
  }

  /// An integer of any width that is not negative.
  [[gnu::always_inline]] std::optional<std::uint64_t> take_unsigned() {
    const std::uint8_t tag = peek();
    if (tag < 0x80) return take_number<std::uint8_t>();
    if (take_tag(0xcf)) return take_number<std::uint64_t>();
    if (take_tag(0xce)) return take_number<std::uint32_t>();
    if (take_tag(0xcd)) return take_number<std::uint16_t>();
    if (take_tag(0xcc)) return take_number<std::uint8_t>();
    return take_unsigned_in_signed_form();
  }

  std::optional<std::int64_t> take_signed();
  std::optional<double> take_real();
  std::optional<std::string_view> take_binary();

  std::optional<std::string_view> take_string() {
    if ((peek() & 0xe0U) == 0xa0) return take_bytes(take_number<std::uint8_t>() & 0x1fU);
    return take_long_string();
  }

  /// Takes the next value if it is the string `text` in its shortest encoding. `text` has 31 bytes at most.
  bool take_exactly(std::string_view text) {
    const bool is_next = static_cast<std::size_t>(end_ - at_) > text.size() && peek() == (0xa0U | text.size()) &&
                         std::memcmp(at_ + 1, text.data(), text.size()) == 0;
    if (is_next) at_ += 1 + text.size();
    return is_next;
  }

  /// These return the number of entries. Read them all, then call leave().
  std::optional<std::uint32_t> enter_map() { return enter(0x80, 0xde); }
  std::optional<std::uint32_t> enter_array() { return enter(0x90, 0xdc); }
  void leave() { ++depth_left_; }

  /// Checks one value of any type, and returns its bytes.
  std::string_view take_value() {
    const char* start = at_;
    if (const auto pairs = enter_map()) {
      if (*pairs > 0) skip(std::uint64_t{2} * *pairs);
      leave();
    } else {
      skip(1);
    }
    return since(start);
  }

  /// Checks that many pairs of values. Returns false if a pair's first is not a string.
  bool skip_named_values(std::uint32_t count);

  [[noreturn]] static void reject(const char* problem);

 private:
  [[nodiscard]] std::uint8_t peek() const {
    if (at_end()) reject_truncated();
    return static_cast<std::uint8_t>(*at_);
  }

  bool take_tag(unsigned tag) {
    if (peek() != tag) return false;
    ++at_;
    return true;
  }

  std::string_view take_bytes(std::size_t count) {
    if (count > static_cast<std::size_t>(end_ - at_)) reject_truncated();
    at_ += count;
    return {at_ - count, count};
  }

  template <class Number>
  Number take_number() {
    const auto* bytes = reinterpret_cast<const unsigned char*>(take_bytes(sizeof(Number)).data());
    return boost::endian::endian_load<Number, sizeof(Number), boost::endian::order::big>(bytes);
  }

  [[gnu::always_inline]] std::optional<std::uint32_t> enter(unsigned short_tag, unsigned long_tag) {
    std::uint32_t count = 0;
    if ((peek() & 0xf0U) == short_tag) {
      count = take_number<std::uint8_t>() & 0x0fU;
    } else if (take_tag(long_tag)) {
      count = take_number<std::uint16_t>();
    } else if (take_tag(long_tag + 1)) {
      count = take_number<std::uint32_t>();
    } else {
      return std::nullopt;
    }
    // Each entry takes at least one byte. Checking that here makes it safe for callers to reserve `count` entries.
    if (count > static_cast<std::size_t>(end_ - at_)) reject_truncated();
    if (--depth_left_ < 0) reject("maps and arrays nest too deep");
    return count;
  }

  std::optional<std::uint64_t> take_unsigned_in_signed_form();
  std::optional<std::string_view> take_long_string();
  std::optional<std::string_view> take_sized(unsigned one_byte_size_tag);
  void skip(std::uint64_t count);
  const char* after_value(const char* at);
  void skip_rare_value();
  [[noreturn]] static void reject_truncated();

  const char* at_;
  const char* end_;
  int depth_left_;
};

}  // namespace jobstream::codec
