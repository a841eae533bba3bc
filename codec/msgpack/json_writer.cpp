#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <array>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <charconv>
#include <cmath>
#include <deque>
#include <msgpack/null_visitor.hpp>
#include <msgpack/unpack.hpp>

#include "codec/base/text.hpp"
#include "codec/msgpack/json.hpp"

namespace jobstream::codec {
namespace {

std::string to_base64(std::string_view bytes) {
  namespace iterators = boost::archive::iterators;
  using Base64 = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  const std::string digits(Base64(bytes.data()), Base64(bytes.data() + bytes.size()));
  return digits + std::string((3 - bytes.size() % 3) % 3, '=');
}

/// Passes MessagePack's events to RapidJSON's writer.
class JsonVisitor : public msgpack::null_visitor {
 public:
  JsonVisitor() { writers_.emplace_back(out_); }

  [[nodiscard]] std::string_view json() const { return {out_.GetString(), out_.GetSize()}; }

  bool visit_nil() { return writer().Null(); }
  bool visit_boolean(bool flag) { return writer().Bool(flag); }
  bool visit_positive_integer(std::uint64_t number) { return writer().Uint64(number); }
  bool visit_negative_integer(std::int64_t number) { return writer().Int64(number); }
  /// JSON's readers make a double of it, so a float's own shortest text would give them another number.
  bool visit_float32(float number) { return add_real(number); }
  bool visit_float64(double number) { return add_real(number); }
  bool visit_str(const char* text, std::uint32_t size) { return add_string({text, size}); }
  bool visit_bin(const char* bytes, std::uint32_t size) { return add_string(to_base64({bytes, size})); }
  bool visit_ext(const char* bytes, std::uint32_t size) {
    return writer().StartObject() && writer().Key("ext") && writer().Int(static_cast<std::int8_t>(*bytes)) &&
           writer().Key("base64") && visit_bin(bytes + 1, size - 1) && writer().EndObject();
  }

  bool start_array(std::uint32_t /*size*/) { return writer().StartArray(); }
  bool end_array() { return writer().EndArray(); }
  bool start_map(std::uint32_t /*size*/) { return writer().StartObject(); }
  bool end_map() { return writer().EndObject(); }

  /// A MessagePack key may be any value, which RapidJSON would refuse as a name. So the map's writer gets an empty
  /// placeholder, and the key gets a writer of its own on the same output.
  bool start_map_key() {
    add_raw("", rapidjson::kStringType);
    if (writers_.size() == 1) key_start_ = out_.GetSize();
    writers_.emplace_back(out_);
    return true;
  }
  /// A key that is not a string is quoted. Keys inside that key are not, since each level would double the escapes.
  bool end_map_key() {
    writers_.pop_back();
    const std::string_view key = json().substr(key_start_);
    if (writers_.size() > 1 || key.starts_with('"')) return true;
    const std::string name = quote(key);
    out_.Pop(key.size());
    name.copy(out_.Push(name.size()), name.size());
    return true;
  }

 private:
  using JsonWriter = rapidjson::Writer<rapidjson::StringBuffer>;

  JsonWriter& writer() { return writers_.back(); }
  bool add_raw(std::string_view json, rapidjson::Type type) {
    return writer().RawValue(json.data(), json.size(), type);
  }

  /// RapidJSON's own escapes would leave in characters that can control a terminal.
  bool add_string(std::string_view text) { return add_raw(quote(text), rapidjson::kStringType); }

  /// std::to_chars gives the shortest text that reads back exactly. RapidJSON does not.
  bool add_real(double number) {
    if (!std::isfinite(number)) return writer().Null();
    std::array<char, 32> digits{};
    std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
    if (text.find_first_of(".e") == std::string::npos) text += ".0";
    return add_raw(text, rapidjson::kNumberType);
  }

  rapidjson::StringBuffer out_;
  /// One for the value, and one for each key that is being written.
  std::deque<JsonWriter> writers_;
  std::size_t key_start_ = 0;
};

/// Stops at the first value that JSON has no way to write.
struct LossVisitor : msgpack::null_visitor {
  bool visit_float32(float number) { return visit_float64(number); }
  bool visit_float64(double number) {
    if (!std::isfinite(number)) loss = "a NaN or an infinity, which is null in JSON";
    return loss.empty();
  }
  bool visit_str(const char* text, std::uint32_t size) {
    if (!is_utf8({text, size})) loss = "a string that is not UTF-8, whose bad bytes are U+FFFD in JSON";
    return loss.empty();
  }

  std::string_view loss;
};

}  // namespace

std::string_view find_json_loss(std::string_view msgpack) {
  LossVisitor visitor;
  msgpack::parse(msgpack.data(), msgpack.size(), visitor);
  return visitor.loss;
}

std::string msgpack_to_json(std::string_view msgpack) {
  JsonVisitor visitor;
  msgpack::parse(msgpack.data(), msgpack.size(), visitor);
  return std::string(visitor.json());
}

}  // namespace jobstream::codec
