#include "sidecar/runner/http/common_headers.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "codec/base/text.hpp"
#include "codec/base/text_file.hpp"
#include "codec/base/text_reader.hpp"
#include "sidecar/runner/http/job_headers.hpp"

namespace jobstream::runner {
namespace {

using Header = CommonHeaders::Header;

constexpr std::size_t max_common_header_bytes = 64 * kibibyte;
/// These say how a request's body travels.
constexpr std::array framing_headers{"content-length", "transfer-encoding", "expect"};

bool is_token_character(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || absl::StrContains("!#$%&'*+-.^_`|~", c);
}

bool is_value_character(char c) { return absl::ascii_isprint(static_cast<unsigned char>(c)) || c == '\t'; }

std::vector<Header> parse_header_lines(const std::vector<std::string>& lines) {
  std::vector<Header> headers;
  for (std::size_t index = 0; index < lines.size(); ++index) {
    if (lines[index].empty() || lines[index].starts_with('#')) continue;
    try {
      headers.push_back(CommonHeaders::parse(lines[index]));
    } catch (const std::invalid_argument& error) {
      throw codec::LineError(index + 1, error.what());
    }
  }
  return headers;
}

std::vector<Header> read_header_file(const std::string& path) {
  const std::string bytes = codec::read_small_file(path);
  try {
    if (bytes.size() > max_common_header_bytes) throw std::invalid_argument("it is over 64 KiB");
    std::vector<Header> headers = parse_header_lines(codec::trimmed_lines(bytes));
    if (headers.empty()) throw std::invalid_argument("it has no header");
    return headers;
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(codec::quote(path) + ": " + error.what());
  }
}

}  // namespace

Header CommonHeaders::parse(std::string_view line) {
  const std::size_t colon = line.find(':');
  Header header{std::string(line.substr(0, colon)), std::string(line.substr(colon + 1))};
  absl::StripAsciiWhitespace(&header.name);
  absl::StripAsciiWhitespace(&header.value);
  if (colon == std::string_view::npos || header.name.empty() || !std::ranges::all_of(header.name, is_token_character))
    throw std::invalid_argument("a header must look like `Name: value`, as in `Authorization: Bearer TOKEN`");
  if (!std::ranges::all_of(header.value, is_value_character))
    throw std::invalid_argument("a header's value must be printable ASCII, on one line");
  if (is_job_header(header.name) || std::ranges::count(framing_headers, absl::AsciiStrToLower(header.name)) > 0)
    throw std::invalid_argument("the header " + header.name + " is the worker's own to set");
  return header;
}

CommonHeaders::CommonHeaders(const Service& service, Warn warn) : warn_(std::move(warn)) {
  for (const std::string& line : service.headers) given_.push_back(parse(line));
  for (const std::string& path : service.header_files) files_.push_back({path, read_header_file(path)});
  rebuild();
}

const HeaderList& CommonHeaders::current(Instant now) {
  if (files_.empty() || now < reread_at_) return list_;
  reread_at_ = now + std::chrono::seconds(1);
  for (File& file : files_) reread(file);
  rebuild();
  return list_;
}

void CommonHeaders::reread(File& file) const {
  // A pipe, as from the shell's `<(...)`, can be read only once.
  if (std::error_code ignored; std::filesystem::is_other(file.path, ignored)) return;
  try {
    file.headers = read_header_file(file.path);
    file.is_bad = false;
  } catch (const std::invalid_argument& error) {
    if (!std::exchange(file.is_bad, true)) warn_(error.what() + std::string("; its last headers stay in use"));
  }
}

void CommonHeaders::rebuild() {
  std::vector<Header> headers = given_;
  for (const File& file : files_) headers.insert(headers.end(), file.headers.begin(), file.headers.end());
  for (const Header& usual : {Header{"Content-Type", "application/json"}, Header{"User-Agent", "jobstream"}}) {
    const auto replaces = [&](const Header& header) { return absl::EqualsIgnoreCase(header.name, usual.name); };
    if (std::ranges::none_of(headers, replaces)) headers.push_back(usual);
  }
  list_.clear();
  for (const Header& header : headers) list_.add(header.name, header.value);
  // Before a large body, libcurl would wait a second for a go-ahead that many servers never give.
  list_.suppress("Expect");
}

}  // namespace jobstream::runner
