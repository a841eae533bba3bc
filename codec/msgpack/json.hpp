#pragma once

#include <string>
#include <string_view>

#include "codec/msgpack/buffer.hpp"
#include "jobstream/value.hpp"

namespace jobstream::codec {

/// Bad JSON, or JSON that MessagePack cannot hold exactly.
class JsonError : public ValueError {
 public:
  JsonError(const std::string& message, std::size_t offset) : ValueError(message), offset_(offset) {}
  /// About how many bytes into the text the trouble is.
  [[nodiscard]] std::size_t offset() const { return offset_; }

 private:
  std::size_t offset_;
};

/// Keeps each number's value and type, and the order of names. Refuses repeated names and integers beyond 64 bits.
Buffer json_to_msgpack(std::string_view json);

/// `msgpack` is one value that a Cursor has checked.
std::string msgpack_to_json(std::string_view msgpack);

}  // namespace jobstream::codec
