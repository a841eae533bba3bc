#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "codec/base/text.hpp"
#include "codec/msgpack/json.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::codec {
namespace {

/// Receives nlohmann's SAX events. A tree would lose repeated names, and round big integers without a word.
class Transcoder {
 public:
  explicit Transcoder(std::istream& input) : input_(input) {}

  Buffer take() { return std::move(out_); }

  bool null() { return add(Packed{"\xc0"}); }
  bool boolean(bool flag) { return add(flag); }
  bool number_integer(std::int64_t number) { return add(number); }
  bool number_unsigned(std::uint64_t number) { return add(number); }
  bool number_float(double number, const std::string& text) {
    if (text.find_first_not_of("-0123456789") == std::string::npos) {
      reject("the integer " + excerpt(text) + " does not fit in 64 bits; write it as a string");
    }
    return add(number);
  }
  bool string(const std::string& text) { return add(text); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool start_object(std::size_t /*size*/) { return open(); }
  bool start_array(std::size_t /*size*/) { return open(); }
  bool end_object() { return close(&Writer::map); }
  bool end_array() { return close(&Writer::array); }
  bool key(const std::string& name) {
    if (!open_.back().names.insert(name).second) reject("the name " + excerpt(name) + " is repeated");
    Writer(out_).put(name);
    return true;
  }

  [[noreturn]] static bool parse_error(std::size_t offset, const std::string& /*token*/,
                                       const nlohmann::json::exception& error) {
    // nlohmann's message opens with its error number and a position that the caller knows better.
    std::string_view cause = error.what();
    for (const std::string_view opening_end : {"] ", " - "}) {
      if (const auto at = cause.find(opening_end); at != std::string_view::npos)
        cause.remove_prefix(at + opening_end.size());
    }
    throw JsonError("not valid JSON: " + printable(cause.substr(0, 200)), offset > 0 ? offset - 1 : 0);
  }

 private:
  struct Container {
    std::size_t start = 0;
    std::size_t length = 0;
    std::set<std::string> names{};
  };

  template <class T>
  bool add(const T& value) {
    Writer(out_).put(value);
    return counted();
  }

  bool counted() {
    if (!open_.empty()) ++open_.back().length;
    return true;
  }

  bool open() {
    if (open_.size() == max_request_depth) reject("objects and arrays nest too deep");
    open_.push_back({.start = out_.size()});
    return true;
  }

  /// The length is known only now, so the header is written last and rotated to the front.
  bool close(Writer& (Writer::*write_header)(std::size_t)) {
    const std::size_t header_at = out_.size();
    (Writer(out_).*write_header)(open_.back().length);
    std::rotate(out_.data() + open_.back().start, out_.data() + header_at, out_.data() + out_.size());
    open_.pop_back();
    return counted();
  }

  [[noreturn]] void reject(const std::string& problem) {
    const std::streamoff read_bytes = input_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    throw JsonError(problem, static_cast<std::size_t>(std::max<std::streamoff>(read_bytes - 1, 0)));
  }

  std::istream& input_;
  Buffer out_;
  std::vector<Container> open_;
};

}  // namespace

Buffer json_to_msgpack(std::string_view json) {
  // nlohmann takes a NUL for the end of the text, and would ignore the rest.
  if (const auto nul = json.find('\0'); nul != std::string_view::npos)
    throw JsonError("not valid JSON: a NUL byte", nul);
  std::istringstream input{std::string(json)};
  Transcoder transcoder(input);
  nlohmann::json::sax_parse(input, &transcoder);
  return transcoder.take();
}

}  // namespace jobstream::codec
