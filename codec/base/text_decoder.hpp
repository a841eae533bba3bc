#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace jobstream::codec {

/// Turns a text file as editors save it, piece by piece, into UTF-8 whose lines end in '\n'.
/// It reads UTF-8 and UTF-16, with or without a byte-order mark, and LF, CRLF or CR line ends.
class TextDecoder {
 public:
  /// These append to `text`, and throw std::invalid_argument for what is not text in those encodings.
  void feed(std::string_view bytes, std::string& text);
  void finish(std::string& text);

 private:
  enum class Encoding : std::uint8_t { undecided, utf8, utf16_little, utf16_big };

  void decide();
  void decode_pending(std::string& text);
  std::string take_utf16();

  Encoding encoding_ = Encoding::undecided;
  std::string pending_;
  bool after_carriage_return_ = false;
};

/// The lines of a whole file's bytes, without the blanks around them.
std::vector<std::string> trimmed_lines(std::string_view bytes);
/// Reads a small file, such as settings or keys. Throws std::invalid_argument that names the path.
std::string read_small_file(const std::string& path);

}  // namespace jobstream::codec
