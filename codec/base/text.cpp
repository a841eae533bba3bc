#include "codec/base/text.hpp"

#include <algorithm>
#include <array>

#include "codec/base/limits.hpp"

namespace jobstream::codec {
namespace {

constexpr char32_t not_utf8 = 0xffff'ffff;
constexpr char32_t replacement_character = 0xfffd;

/// Takes one code point off the front, or one byte if that is not UTF-8.
char32_t take_code_point(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  if (lead < 0xc2 || lead > 0xf4) return not_utf8;

  const std::size_t tail_bytes = 1U + (lead >= 0xe0 ? 1U : 0U) + (lead >= 0xf0 ? 1U : 0U);
  if (text.size() < tail_bytes) return not_utf8;
  char32_t point = lead & (0x3fU >> tail_bytes);
  for (const char byte : text.substr(0, tail_bytes)) {
    const auto bits = static_cast<unsigned char>(byte);
    if ((bits & 0xc0U) != 0x80) return not_utf8;
    point = (point << 6U) | (bits & 0x3fU);
  }
  constexpr std::array<char32_t, 4> smallest{0, 0x80, 0x800, 0x1'0000};
  if (point < smallest[tail_bytes] || point > 0x10'ffff || (point >= 0xd800 && point <= 0xdfff)) return not_utf8;
  text.remove_prefix(tail_bytes);
  return point;
}

bool is_control(char32_t point) { return point < 0x20 || (point >= 0x7f && point <= 0x9f); }

bool is_space(char32_t point) {
  return point == ' ' || point == 0xa0 || point == 0x1680 || (point >= 0x2000 && point <= 0x200a) || point == 0x2028 ||
         point == 0x2029 || point == 0x202f || point == 0x205f || point == 0x3000;
}

/// Line separators and the marks that change the direction of text.
bool rearranges_text(char32_t point) {
  return (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

void append_escaped(std::string& out, std::string_view text, bool inside_quotes) {
  while (!text.empty()) {
    const char32_t point = take_code_point(text);
    if (point == not_utf8) {
      append_utf8(out, replacement_character);
    } else if (point == '\n') {
      out += "\\n";
    } else if (point == '\t') {
      out += "\\t";
    } else if (is_control(point) || rearranges_text(point)) {
      out += "\\u";
      for (const unsigned shift : {12U, 8U, 4U, 0U}) out += "0123456789abcdef"[(point >> shift) & 0xfU];
    } else {
      if (inside_quotes && (point == '"' || point == '\\')) out += '\\';
      append_utf8(out, point);
    }
  }
}

[[noreturn]] void reject(std::string_view what, std::string_view rule, std::string_view text) {
  throw std::invalid_argument(std::string(what) + " must be " + std::string(rule) + ", not " + excerpt(text));
}

}  // namespace

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (take_code_point(text) == not_utf8) return false;
  }
  return true;
}

bool is_name(std::string_view text) {
  return !text.empty() && text.size() <= max_name_bytes && std::ranges::all_of(text, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' || c == '_' ||
           c == ':' || c == '-';
  });
}

bool is_label(std::string_view text) {
  if (text.empty() || text.size() > max_label_bytes) return false;
  if (std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; })) return true;
  bool blank = true;
  while (!text.empty()) {
    const char32_t point = take_code_point(text);
    if (point == not_utf8 || is_control(point)) return false;
    blank = blank && is_space(point);
  }
  return !blank;
}

void require_name(std::string_view what, std::string_view text) {
  if (!is_name(text)) reject(what, name_rule, text);
}

void require_label(std::string_view what, std::string_view text) {
  if (!is_label(text)) reject(what, label_rule, text);
}

void append_utf8(std::string& out, char32_t code_point) {
  if (code_point < 0x80) {
    out += static_cast<char>(code_point);
    return;
  }
  unsigned tail_bytes = 1U + (code_point >= 0x800 ? 1U : 0U) + (code_point >= 0x1'0000 ? 1U : 0U);
  out += static_cast<char>((0xff80U >> tail_bytes) | (code_point >> (6 * tail_bytes)));
  while (tail_bytes-- > 0) out += static_cast<char>(0x80U | ((code_point >> (6 * tail_bytes)) & 0x3fU));
}

std::string repair_utf8(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const char32_t point = take_code_point(text);
    append_utf8(out, point == not_utf8 ? replacement_character : point);
  }
  return out;
}

std::string printable(std::string_view text) {
  std::string out;
  append_escaped(out, text, false);
  return out;
}

std::string quote(std::string_view text) {
  std::string out = "\"";
  append_escaped(out, text, true);
  out += '"';
  return out;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t shown_bytes = 80;
  return quote(text.substr(0, shown_bytes)) + (text.size() > shown_bytes ? "..." : "");
}

}  // namespace jobstream::codec
