#include "codec/base/text_decoder.hpp"

#include <cstdio>
#include <memory>
#include <sstream>
#include <system_error>

#include <array>
#include <utility>

#include "codec/base/limits.hpp"
#include "codec/base/text.hpp"

namespace jobstream::codec {

void TextDecoder::feed(std::string_view bytes, std::string& text) {
  pending_ += bytes;
  if (encoding_ == Encoding::undecided && pending_.size() >= 4) decide();
  if (encoding_ != Encoding::undecided) decode_pending(text);
}

void TextDecoder::finish(std::string& text) {
  if (encoding_ == Encoding::undecided) decide();
  decode_pending(text);
  if (!pending_.empty()) throw std::invalid_argument("the UTF-16 text ends in the middle of a character");
}

void TextDecoder::decide() {
  using namespace std::string_view_literals;
  if (pending_.starts_with("\xff\xfe\0\0"sv) || pending_.starts_with("\0\0\xfe\xff"sv)) {
    throw std::invalid_argument("the text is UTF-32; save it as UTF-8");
  }
  const auto take_mark = [this](std::string_view mark) {
    const bool marked = pending_.starts_with(mark);
    if (marked) pending_.erase(0, mark.size());
    return marked;
  };
  // All our formats start with an ASCII character, whose UTF-16 has a zero byte.
  const auto is_zero = [this](std::size_t at) { return pending_.size() >= 2 && pending_[at] == '\0'; };
  if (take_mark("\xff\xfe") || is_zero(1)) {
    encoding_ = Encoding::utf16_little;
  } else if (take_mark("\xfe\xff") || is_zero(0)) {
    encoding_ = Encoding::utf16_big;
  } else {
    take_mark("\xef\xbb\xbf");
    encoding_ = Encoding::utf8;
  }
}

void TextDecoder::decode_pending(std::string& text) {
  for (const char byte : encoding_ == Encoding::utf8 ? std::exchange(pending_, {}) : take_utf16()) {
    const bool ends_crlf = std::exchange(after_carriage_return_, byte == '\r') && byte == '\n';
    if (!ends_crlf) text += byte == '\r' ? '\n' : byte;
  }
}

std::string TextDecoder::take_utf16() {
  const auto unit_at = [this](std::size_t at) -> char32_t {
    const char32_t first = static_cast<unsigned char>(pending_[at]);
    const char32_t second = static_cast<unsigned char>(pending_[at + 1]);
    return encoding_ == Encoding::utf16_big ? (first << 8U) | second : (second << 8U) | first;
  };
  std::string utf8;
  std::size_t at = 0;
  for (; at + 2 <= pending_.size(); at += 2) {
    char32_t point = unit_at(at);
    if ((point & 0xfc00U) == 0xd800) {
      if (at + 4 > pending_.size()) break;
      if (const char32_t low = unit_at(at + 2); (low & 0xfc00U) == 0xdc00) {
        point = 0x1'0000 + ((point & 0x3ffU) << 10U) + (low & 0x3ffU);
        at += 2;
      }
    }
    // A lone surrogate comes out as bad UTF-8, which the format's reader then reports with its line.
    append_utf8(utf8, point);
  }
  pending_.erase(0, at);
  return utf8;
}

std::vector<std::string> trimmed_lines(std::string_view bytes) {
  std::string text;
  TextDecoder decoder;
  decoder.feed(bytes, text);
  decoder.finish(text);
  // No-break spaces come along when settings are copied from a web page.
  for (std::size_t at = 0; (at = text.find("\u00a0", at)) != std::string::npos;) text.replace(at, 2, " ");
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    line.erase(line.find_last_not_of(" \t") + 1);
    lines.push_back(line.erase(0, line.find_first_not_of(" \t")));
  }
  return lines;
}

std::string read_small_file(const std::string& path) {
  const auto reject = [&](const std::string& cause) {
    return std::invalid_argument("cannot read " + quote(path) + ": " + cause);
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw reject(std::generic_category().message(errno));
  std::string bytes;
  std::array<char, 4096> piece{};
  while (const std::size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
    bytes.append(piece.data(), count);
    if (bytes.size() > 4 * mebibyte) throw reject("it is over 4 MiB");
  }
  if (std::ferror(file.get()) != 0) throw reject(std::generic_category().message(errno));
  return bytes;
}

}  // namespace jobstream::codec
