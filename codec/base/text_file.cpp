#include "codec/base/text_file.hpp"

#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cstdio>
#include <memory>
#include <system_error>

#include "codec/base/text.hpp"
#include "codec/base/text_reader.hpp"
#include "codec/base/units.hpp"

namespace jobstream::codec {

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

std::vector<std::string> trimmed_lines(std::string_view bytes) {
  std::vector<std::string> lines;
  for (TextReader text(bytes); !text.at_end(); text.take()) {
    std::string& line = lines.emplace_back();
    while (!text.at_end() && text.peek() != '\n') line += text.take();
    // No-break spaces come along when settings are copied from a web page.
    boost::replace_all(line, "\u00a0", " ");
    boost::trim_if(line, [](char c) { return c == ' ' || c == '\t'; });
  }
  return lines;
}

}  // namespace jobstream::codec
