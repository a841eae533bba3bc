// Converts between JSON and MessagePack.
#pragma once

#include <string>
#include <string_view>

#include "codec/base/text_reader.hpp"
#include "codec/msgpack/buffer.hpp"
#include "jobstream/value.hpp"

namespace jobstream::codec {

/// Bad JSON, or JSON that MessagePack cannot carry exactly.
class JsonError : public ValueError {
 public:
  explicit JsonError(const std::string& message, bool is_truncated = false)
      : ValueError(message), is_truncated_(is_truncated) {}
  /// Whether the text ended before the value did.
  [[nodiscard]] bool is_truncated() const { return is_truncated_; }

 private:
  bool is_truncated_;
};

/// Keeps each number's value and type, and the order of names. Refuses repeated names and integers beyond 64 bits.
Buffer json_to_msgpack(std::string_view json);
/// The same for the next value in `text`, which is left just after that value or at the mistake.
/// Throws std::length_error if the value's text is over `max_bytes`.
Buffer take_json(TextReader& text, std::size_t max_bytes);

/// `msgpack` is one value that we wrote, or that a Cursor has checked. To write a JSON object, see MapBuilder.
std::string msgpack_to_json(std::string_view msgpack);
/// A phrase for something in `msgpack` whose value msgpack_to_json() changes, or empty if there is nothing.
std::string_view find_json_loss(std::string_view msgpack);

}  // namespace jobstream::codec
