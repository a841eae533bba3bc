#pragma once

#include <algorithm>
#include <cassert>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

namespace jobstream::codec {

/// A growing array of bytes, and an output stream for msgpack::packer. The compiler can inline its appends, unlike
/// std::string's.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    bytes_ = std::move(other.bytes_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, 0);
    return *this;
  }

  void write(const char* bytes, std::size_t count) {
    if (count == 0) return;
    make_room(count);
    std::memcpy(bytes_.get() + size_, bytes, count);
    size_ += count;
  }
  void append(std::string_view bytes) { write(bytes.data(), bytes.size()); }

  void assign(std::initializer_list<std::string_view> parts) {
    size_ = 0;
    for (const std::string_view part : parts) append(part);
  }

  void make_room(std::size_t count) {
    if (count > capacity_ - size_) [[unlikely]]
      grow(count);
  }
  /// `size` must be within the capacity; see make_room().
  void resize(std::size_t size) { size_ = size; }

  [[nodiscard]] char* data() { return bytes_.get(); }
  [[nodiscard]] const char* data() const { return bytes_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] std::string_view view() const { return {bytes_.get(), size_}; }

 private:
  using Bytes = char[];  // NOLINT(modernize-avoid-c-arrays): the one way to get bytes that are not zeroed first

  [[gnu::noinline]] void grow(std::size_t count) {
    // The slack keeps the few bytes that follow a large payload from doubling the buffer.
    constexpr std::size_t slack_bytes = 128;
    capacity_ = std::max(2 * capacity_, size_ + count + slack_bytes);
    auto larger = std::make_unique_for_overwrite<Bytes>(capacity_);
    std::copy_n(bytes_.get(), size_, larger.get());
    bytes_ = std::move(larger);
  }

  std::unique_ptr<Bytes> bytes_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

/// Writes one item of a batch. It reserves room for the whole item first, so that each write needs no check.
class Burst {
 public:
  /// Enough for the field names, tags and numbers of any item.
  static constexpr std::size_t framing_bytes = 192;

  /// `text_bytes` is the size of all the item's strings and packed values.
  Burst(Buffer& buffer, std::size_t text_bytes) : buffer_(buffer) {
    buffer.make_room(text_bytes + framing_bytes);
    at_ = buffer.data() + buffer.size();
  }
  Burst(const Burst&) = delete;
  Burst& operator=(const Burst&) = delete;
  ~Burst() { buffer_.resize(static_cast<std::size_t>(at_ - buffer_.data())); }

  void write(const char* bytes, std::size_t count) {
    assert(at_ + count <= buffer_.data() + buffer_.capacity());
    if (count > 0) std::memcpy(at_, bytes, count);
    at_ += count;
  }
  void append(std::string_view bytes) { write(bytes.data(), bytes.size()); }

 private:
  Buffer& buffer_;
  char* at_;
};

}  // namespace jobstream::codec
