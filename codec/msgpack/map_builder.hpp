#pragma once

#include "codec/msgpack/json.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::codec {

/// Builds a map for output, entry by entry. Unlike Variables it checks nothing and has no limit on depth, so it can
/// wrap the deepest variables that a job may have.
class MapBuilder {
 public:
  /// `value` is anything that Writer::put() takes.
  template <class T>
  MapBuilder& add(std::string_view name, const T& value) {
    Writer(msgpack_).field(name, value).set_length(length_at_, ++entries_);
    return *this;
  }

  [[nodiscard]] std::string_view msgpack() const { return msgpack_.view(); }
  [[nodiscard]] std::string to_json() const { return msgpack_to_json(msgpack()); }

 private:
  Buffer msgpack_;
  std::size_t length_at_ = Writer(msgpack_).open_map();
  std::uint32_t entries_ = 0;
};

}  // namespace jobstream::codec
