#include <array>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <charconv>
#include <cmath>
#include <msgpack/null_visitor.hpp>
#include <msgpack/unpack.hpp>

#include "codec/base/text.hpp"
#include "codec/msgpack/json.hpp"

namespace jobstream::codec {
namespace {

std::string quoted_base64(std::string_view bytes) {
  namespace iterators = boost::archive::iterators;
  using Base64 = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  const std::string digits(Base64(bytes.data()), Base64(bytes.data() + bytes.size()));
  return '"' + digits + std::string((3 - bytes.size() % 3) % 3, '=') + '"';
}

template <class Real>
std::string real_to_json(Real number) {
  if (!std::isfinite(number)) return "null";
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

class JsonVisitor : public msgpack::null_visitor {
 public:
  std::string take() { return std::move(out_); }

  bool visit_nil() { return add("null"); }
  bool visit_boolean(bool flag) { return add(flag ? "true" : "false"); }
  bool visit_positive_integer(std::uint64_t number) { return add(std::to_string(number)); }
  bool visit_negative_integer(std::int64_t number) { return add(std::to_string(number)); }
  bool visit_float32(float number) { return add(real_to_json(number)); }
  bool visit_float64(double number) { return add(real_to_json(number)); }
  bool visit_str(const char* text, std::uint32_t size) { return add(quote({text, size})); }
  bool visit_bin(const char* bytes, std::uint32_t size) { return add(quoted_base64({bytes, size})); }
  bool visit_ext(const char* bytes, std::uint32_t size) {
    return add(R"({"ext":)" + std::to_string(static_cast<std::int8_t>(*bytes)) + R"(,"base64":)" +
               quoted_base64({bytes + 1, size - 1}) + '}');
  }

  bool start_array(std::uint32_t /*size*/) { return add("["); }
  bool end_array_item() { return add(","); }
  bool end_array() { return close(']'); }
  bool start_map(std::uint32_t /*size*/) { return add("{"); }
  bool end_map_value() { return add(","); }
  bool end_map() { return close('}'); }

  bool start_map_key() {
    if (open_keys_++ == 0) key_start_ = out_.size();
    return true;
  }
  /// JSON's names are strings, so any other key is quoted. Only the outermost is: each round doubles the escapes.
  bool end_map_key() {
    if (--open_keys_ == 0 && out_[key_start_] != '"') {
      out_.replace(key_start_, std::string::npos, quote(std::string_view(out_).substr(key_start_)));
    }
    return add(":");
  }

 private:
  bool add(std::string_view text) {
    out_ += text;
    return true;
  }

  bool close(char bracket) {
    if (out_.back() == ',') out_.pop_back();
    out_ += bracket;
    return true;
  }

  std::string out_;
  std::size_t open_keys_ = 0;
  std::size_t key_start_ = 0;
};

}  // namespace

std::string msgpack_to_json(std::string_view msgpack) {
  JsonVisitor visitor;
  msgpack::parse(msgpack.data(), msgpack.size(), visitor);
  return visitor.take();
}

}  // namespace jobstream::codec
