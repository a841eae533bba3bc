#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace jobstream::codec {

/// A mistake in a text file. The message starts with "line N: ".
class LineError : public std::invalid_argument {
 public:
  LineError(std::size_t line, const std::string& problem)
      : std::invalid_argument("line " + std::to_string(line) + ": " + problem) {}
};

/// Reads UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, as UTF-8 whose lines all end in '\n'.
/// After the first four bytes it asks for input only when the next character is needed, so it can follow a pipe.
/// Broken UTF-16 or UTF-32 throws LineError. UTF-8 is passed on unchecked, so that a comment may have any bytes.
class TextReader {
 public:
  /// Waits for more input and returns it, or returns nothing at the end. The bytes must last until the next call.
  using ReadBytes = std::function<std::string_view()>;

  explicit TextReader(ReadBytes read_bytes);
  /// Reads bytes that are all in memory, and that outlive the reader.
  explicit TextReader(std::string_view bytes);
  ~TextReader();

  bool at_end() { return unread_.empty() && !decode_next(); }
  /// The next byte of UTF-8, or '\0' at the end.
  char peek() { return at_end() ? '\0' : unread_.front(); }
  char take() {
    if (at_end()) return '\0';
    const char next = unread_.front();
    unread_.remove_prefix(1);
    if (next == '\n') ++line_;
    return next;
  }
  /// The line that the next byte is on, counted from 1.
  [[nodiscard]] std::size_t line() const { return line_; }

 private:
  class Decoder;

  /// Returns false at the end.
  bool decode_next();

  std::unique_ptr<Decoder> decoder_;
  /// What is left of the current character.
  std::string_view unread_;
  std::size_t line_ = 1;
  bool after_carriage_return_ = false;
};

}  // namespace jobstream::codec
