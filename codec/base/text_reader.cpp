#include "codec/base/text_reader.hpp"

#include <rapidjson/encodedstream.h>

#include <array>
#include <utility>

namespace jobstream::codec {
namespace {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON names the methods of its streams

/// Gives RapidJSON the input one byte at a time, and zeros after its end.
class ByteStream {
 public:
  using Ch = char;

  explicit ByteStream(TextReader::ReadBytes read_bytes) : read_bytes_(std::move(read_bytes)) {}

  /// RapidJSON calls this first, to learn the encoding. Shorter input is repeated, since zeros would look like UTF-32.
  const char* Peek4() {
    while (start_.size() < first_four_.size() && refill()) start_ += unread_;
    unread_ = start_;
    if (start_.empty()) return nullptr;
    for (std::size_t at = 0; at < first_four_.size(); ++at) first_four_[at] = start_[at % start_.size()];
    return first_four_.data();
  }

  char Take() {
    if (unread_.empty() && !refill()) {
      ++bytes_past_end_;
      return '\0';
    }
    const char next = unread_.front();
    unread_.remove_prefix(1);
    return next;
  }

  [[nodiscard]] std::size_t bytes_past_end() const { return bytes_past_end_; }

 private:
  bool refill() {
    if (!ended_) unread_ = read_bytes_();
    ended_ = ended_ || unread_.empty();
    return !ended_;
  }

  TextReader::ReadBytes read_bytes_;
  std::string start_;
  std::array<char, 4> first_four_{};
  std::string_view unread_;
  bool ended_ = false;
  std::size_t bytes_past_end_ = 0;
};

/// AutoUTFInputStream::Take() reads one code unit ahead, so on a pipe a line's end would wait for the next line.
/// This stream puts that read off until the unit is needed.
class CodeUnitStream {
 public:
  using Ch = unsigned;

  explicit CodeUnitStream(ByteStream& bytes) : units_(bytes) {}

  [[nodiscard]] rapidjson::UTFType GetType() const { return units_.GetType(); }
  Ch Take() {
    if (std::exchange(started_, true)) units_.Take();
    return units_.Peek();
  }

 private:
  rapidjson::AutoUTFInputStream<Ch, ByteStream> units_;
  bool started_ = false;
};

struct Utf8Character {
  void Put(char byte) { bytes[size++] = byte; }

  std::array<char, 4> bytes{};
  std::size_t size = 0;
};

// NOLINTEND(readability-identifier-naming)

}  // namespace

class TextReader::Decoder {
 public:
  explicit Decoder(ReadBytes read_bytes) : bytes_(std::move(read_bytes)) {}

  /// The next character, or one byte of it if the input is UTF-8 already. Empty at the end.
  std::string_view next(std::size_t line) {
    using ToUtf8 = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
    character_.size = 0;
    if (units_.GetType() == rapidjson::kUTF8) {
      character_.Put(static_cast<char>(units_.Take()));
    } else if (!ToUtf8::Transcode(units_, character_)) {
      throw LineError(line, "a character is not valid " + encoding_name());
    }
    if (bytes_.bytes_past_end() == 0) return {character_.bytes.data(), character_.size};
    if (bytes_.bytes_past_end() % unit_bytes() == 0) return {};
    throw LineError(line, "the " + encoding_name() + " text ends in the middle of a character");
  }

 private:
  [[nodiscard]] std::size_t unit_bytes() const {
    if (units_.GetType() == rapidjson::kUTF8) return 1;
    return units_.GetType() < rapidjson::kUTF32LE ? 2 : 4;
  }
  [[nodiscard]] std::string encoding_name() const { return "UTF-" + std::to_string(8 * unit_bytes()); }

  ByteStream bytes_;
  CodeUnitStream units_{bytes_};
  Utf8Character character_;
};

TextReader::TextReader(ReadBytes read_bytes) : decoder_(std::make_unique<Decoder>(std::move(read_bytes))) {}

TextReader::TextReader(std::string_view bytes) : TextReader([bytes]() mutable { return std::exchange(bytes, {}); }) {}

TextReader::~TextReader() = default;

bool TextReader::decode_next() {
  unread_ = decoder_->next(line_);
  if (after_carriage_return_ && unread_.starts_with('\n')) unread_ = decoder_->next(line_);
  after_carriage_return_ = unread_.starts_with('\r');
  if (after_carriage_return_) unread_ = "\n";
  return !unread_.empty();
}

}  // namespace jobstream::codec
