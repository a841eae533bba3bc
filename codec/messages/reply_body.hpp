// What all replies share: a map with `op` and the request's `id` beside the result's own fields.
#pragma once

#include <optional>

#include "codec/msgpack/writer.hpp"

namespace jobstream::codec {

/// Writes a reply, and counts its fields as they are added.
class ReplyWriter {
 public:
  ReplyWriter(Buffer& buffer, std::string_view op, std::optional<std::uint64_t> id)
      : writer_(buffer), map_at_(writer_.open_map()) {
    field("op", op);
    if (id) field("id", *id);
  }

  /// Writes the name. The caller must write the value.
  Writer& start_field(std::string_view name) {
    writer_.set_length(map_at_, ++fields_);
    return writer_.put(name);
  }
  template <class T>
  ReplyWriter& field(std::string_view name, const T& value) {
    start_field(name).put(value);
    return *this;
  }

 private:
  Writer writer_;
  std::size_t map_at_;
  std::uint32_t fields_ = 0;
};

}  // namespace jobstream::codec
