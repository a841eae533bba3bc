#pragma once

#include <bit>
#include <boost/endian/conversion.hpp>
#include <concepts>
#include <cstdint>
#include <msgpack/pack.hpp>
#include <string>
#include <vector>

#include "codec/base/key_view.hpp"
#include "codec/base/limits.hpp"
#include "codec/msgpack/buffer.hpp"

namespace jobstream::codec {

/// Bytes that are MessagePack already. Users' values travel this way, since repacking would turn 1.0 into 1.
struct Packed {
  std::string_view bytes;
};

/// Appends MessagePack to a Buffer or a Burst.
template <class Stream>
class BasicWriter {
 public:
  explicit BasicWriter(Stream& buffer) : buffer_(buffer), packer_(buffer) {}

  BasicWriter& map(std::size_t entries) {
    packer_.pack_map(static_cast<std::uint32_t>(entries));
    return *this;
  }
  BasicWriter& array(std::size_t items) {
    packer_.pack_array(static_cast<std::uint32_t>(items));
    return *this;
  }
  BasicWriter& nil() {
    packer_.pack_nil();
    return *this;
  }

  [[gnu::always_inline]] BasicWriter& put(std::string_view text) {
    if (text.size() < 32) {
      const auto tag = static_cast<char>(0xa0U | text.size());
      buffer_.write(&tag, 1);
    } else {
      packer_.pack_str(static_cast<std::uint32_t>(text.size()));
    }
    buffer_.append(text);
    return *this;
  }
  template <std::integral Integer>
  BasicWriter& put(Integer number) {
    if constexpr (std::same_as<Integer, bool>) {
      number ? packer_.pack_true() : packer_.pack_false();
    } else if constexpr (std::signed_integral<Integer>) {
      packer_.pack_int64(number);
    } else {
      packer_.pack_uint64(number);
    }
    return *this;
  }
  /// msgpack::packer would write a whole double as an integer.
  BasicWriter& put(double number) {
    buffer_.append("\xcb");
    const auto bits = boost::endian::native_to_big(std::bit_cast<std::uint64_t>(number));
    buffer_.write(reinterpret_cast<const char*>(&bits), sizeof bits);
    return *this;
  }
  BasicWriter& put(Millis duration) { return put(duration.count()); }
  BasicWriter& put(KeyView key) { return key.text.empty() ? put(key.number) : put(key.text); }
  BasicWriter& put(Packed value) {
    buffer_.append(value.bytes);
    return *this;
  }
  template <class Item>
  BasicWriter& put(const std::vector<Item>& items) {
    array(items.size());
    for (const auto& item : items) put(item);
    return *this;
  }
  BasicWriter& binary(std::string_view bytes) {
    packer_.pack_bin(static_cast<std::uint32_t>(bytes.size()));
    return put(Packed{bytes});
  }

  template <class T>
  [[gnu::always_inline]] BasicWriter& field(std::string_view name, const T& value) {
    return put(name).put(value);
  }

  /// Start an array or a map whose length is not known yet. Give the result to set_length() once it is.
  std::size_t open_array() { return open("\xdd"); }
  std::size_t open_map() { return open("\xdf"); }
  void set_length(std::size_t opened_at, std::uint32_t length) {
    boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(buffer_.data() + opened_at), length);
  }

 private:
  std::size_t open(std::string_view tag) {
    buffer_.append(tag);
    buffer_.write("\0\0\0\0", sizeof(std::uint32_t));
    return buffer_.size() - sizeof(std::uint32_t);
  }

  Stream& buffer_;
  msgpack::packer<Stream> packer_;
};

using Writer = BasicWriter<Buffer>;

/// How many of a map's optional entries are there.
template <std::same_as<bool>... Flags>
constexpr std::size_t count_present(Flags... present) {
  return (static_cast<std::size_t>(present) + ...);
}

}  // namespace jobstream::codec
