#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <set>

#include "codec/base/text.hpp"
#include "codec/msgpack/json.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::codec {
namespace {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON names the methods of its handlers and streams

/// Writes RapidJSON's events as MessagePack. Going through a document would round big integers in silence.
class MsgpackHandler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, MsgpackHandler> {
 public:
  Buffer take() { return std::move(out_); }

  bool Null() { return add(Packed{"\xc0"}); }
  bool Bool(bool flag) { return add(flag); }
  bool String(const char* text, std::size_t size, bool /*copy*/) { return add(checked_utf8({text, size})); }

  /// Numbers arrive as text that ends in a NUL, because RapidJSON 1.1 misreads some even at full precision.
  bool RawNumber(const char* text, std::size_t size, bool /*copy*/) {
    const std::string_view number(text, size);
    if (number.find_first_of(".eE") != std::string_view::npos) return add_real(text);
    return number.starts_with('-') ? add_integer<std::int64_t>(number) : add_integer<std::uint64_t>(number);
  }

  bool StartObject() { return open(); }
  bool StartArray() { return open(); }
  bool EndObject(std::size_t entries) { return close(&Writer::map, entries); }
  bool EndArray(std::size_t items) { return close(&Writer::array, items); }
  bool Key(const char* text, std::size_t size, bool /*copy*/) {
    const std::string_view name = checked_utf8({text, size});
    if (!open_.back().names.emplace(name).second) throw JsonError("the name " + excerpt(name) + " is repeated");
    return add(name);
  }

 private:
  struct Container {
    std::size_t start = 0;
    std::set<std::string> names{};
  };

  /// RapidJSON's own check looks at the input, and so lets the escape of a lone low surrogate through.
  static std::string_view checked_utf8(std::string_view text) {
    if (is_utf8(text)) return text;
    throw JsonError("not valid JSON: the string " + excerpt(text) + " is not UTF-8, or has half of a surrogate pair");
  }

  template <class T>
  bool add(const T& value) {
    Writer(out_).put(value);
    return true;
  }

  template <class Integer>
  bool add_integer(std::string_view text) {
    Integer number = 0;
    if (std::from_chars(text.begin(), text.end(), number).ec == std::errc()) return add(number);
    throw JsonError("the integer " + excerpt(text) + " does not fit in 64 bits; write it as a string");
  }

  /// 1e-999 is zero and 1e999 is an error, but std::from_chars reports both alike.
  bool add_real(const char* text) {
    static auto* const c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
    const double number = strtod_l(text, nullptr, c_locale);
    if (std::isfinite(number)) return add(number);
    throw JsonError("not valid JSON: the number " + excerpt(text) + " is too big for a double");
  }

  /// This limit also bounds the parser's recursion.
  bool open() {
    if (open_.size() == max_request_depth) throw JsonError("objects and arrays nest too deep");
    open_.push_back({.start = out_.size()});
    return true;
  }

  /// The length is known only now, so the header is written last and rotated to the front.
  bool close(Writer& (Writer::*write_header)(std::size_t), std::size_t length) {
    const std::size_t header_at = out_.size();
    (Writer(out_).*write_header)(length);
    std::rotate(out_.data() + open_.back().start, out_.data() + header_at, out_.data() + out_.size());
    open_.pop_back();
    return true;
  }

  Buffer out_;
  std::vector<Container> open_;
};

struct StringInput : rapidjson::MemoryStream {
  using MemoryStream::MemoryStream;
  [[nodiscard]] bool at_end() const { return src_ == end_; }
};

/// The base supplies the methods for parsing in place, which RapidJSON needs declared but never calls here.
class TextInput : public rapidjson::MemoryStream {
 public:
  TextInput(TextReader& text, std::size_t max_bytes) : MemoryStream("", 0), text_(text), max_bytes_(max_bytes) {}

  char Peek() { return text_.peek(); }
  char Take() {
    if (++taken_bytes_ > max_bytes_) throw std::length_error("the JSON value is too long");
    return text_.take();
  }
  [[nodiscard]] std::size_t Tell() const { return taken_bytes_; }
  bool at_end() { return text_.at_end(); }

 private:
  TextReader& text_;
  std::size_t max_bytes_;
  std::size_t taken_bytes_ = 0;
};

// NOLINTEND(readability-identifier-naming)

/// Enough of the text at a mistake to find it in its line.
template <class Input>
std::string take_word(Input& input) {
  constexpr std::size_t max_bytes = 24;
  std::string word(1, input.Take());
  while (word.size() < max_bytes && !input.at_end() && std::strchr(" \t\r\n,]}", input.Peek()) == nullptr)
    word += input.Take();
  return word;
}

template <class Input>
[[noreturn]] void reject_syntax(Input& input, rapidjson::ParseErrorCode code) {
  std::string cause = rapidjson::GetParseError_En(code);
  cause.pop_back();  // the full stop
  // RapidJSON takes a NUL for the end of the text, and calls a raw tab in a string an invalid escape.
  const char next = input.Peek();
  const bool is_truncated = input.at_end();
  if (!is_truncated && next == '\0') {
    cause = "a NUL byte";
  } else if (code == rapidjson::kParseErrorStringEscapeInvalid && next > '\0' && next < ' ') {
    cause = "a string has the control character " + quote({&next, 1}) + " without an escape";
  } else if (!is_truncated && next != '\n') {
    cause += ", at " + quote(take_word(input));
  }
  throw JsonError("not valid JSON: " + cause, is_truncated);
}

template <class Input>
Buffer take_one_value(Input& input) {
  // Windows programs start their output with a byte-order mark, so each part of a joined file may have one too.
  if (constexpr std::string_view mark = "\xef\xbb\xbf"; input.Peek() == mark.front()) {
    for (const char byte : mark) {
      if (input.Take() != byte) reject_syntax(input, rapidjson::kParseErrorValueInvalid);
    }
  }
  constexpr unsigned flags = rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseStopWhenDoneFlag;
  MsgpackHandler handler;
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<flags>(input, handler);
  if (result.IsError()) reject_syntax(input, result.Code());
  return handler.take();
}

}  // namespace

Buffer json_to_msgpack(std::string_view json) {
  StringInput input(json.data(), json.size());
  Buffer msgpack = take_one_value(input);
  rapidjson::SkipWhitespace(input);
  if (!input.at_end()) reject_syntax(input, rapidjson::kParseErrorDocumentRootNotSingular);
  return msgpack;
}

Buffer take_json(TextReader& text, std::size_t max_bytes) {
  TextInput input(text, max_bytes);
  return take_one_value(input);
}

}  // namespace jobstream::codec
