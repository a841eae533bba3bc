#include "codec/base/text.hpp"

#include <utf8.h>

#include <algorithm>
#include <iterator>
#include <stdexcept>

#include "codec/base/limits.hpp"

namespace jobstream::codec {
namespace {

constexpr char32_t replacement_character = 0xfffd;

/// Visits each code point, and U+FFFD for each byte that is not UTF-8.
template <class Visit>
void for_each_code_point(std::string_view text, Visit&& visit) {
  for (const char* at = text.begin(); at != text.end(); ++at) {
    const char* invalid = utf8::find_invalid(at, text.end());
    while (at != invalid) visit(utf8::unchecked::next(at));
    if (at == text.end()) return;
    visit(replacement_character);
  }
}

void append_utf8(std::string& out, char32_t point) { utf8::unchecked::append(point, std::back_inserter(out)); }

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
  // Most text is plain ASCII to its end, and is copied in one piece.
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  const auto plain_bytes = static_cast<std::size_t>(std::ranges::find_if_not(text, is_plain) - text.begin());
  out += text.substr(0, plain_bytes);
  for_each_code_point(text.substr(plain_bytes), [&](char32_t point) {
    if (point == '\n') {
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
  });
}

[[noreturn]] void reject(std::string_view what, std::string_view rule, std::string_view text) {
  throw std::invalid_argument(std::string(what) + " must be " + std::string(rule) + ", not " + excerpt(text));
}

}  // namespace

bool is_utf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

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
  bool has_control = false;
  for_each_code_point(text, [&](char32_t point) {
    blank = blank && is_space(point);
    has_control = has_control || is_control(point);
  });
  return !blank && !has_control && is_utf8(text);
}

void require_name(std::string_view what, std::string_view text) {
  if (!is_name(text)) reject(what, name_rule, text);
}

void require_label(std::string_view what, std::string_view text) {
  if (!is_label(text)) reject(what, label_rule, text);
}

std::string repair_utf8(std::string_view text) {
  std::string out;
  for_each_code_point(text, [&out](char32_t point) { append_utf8(out, point); });
  return out;
}

std::string_view truncate_utf8(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  return {text.begin(), utf8::find_invalid(text.begin(), text.begin() + max_bytes)};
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
