#include "sidecar/cli/terminal.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <mutex>
#include <system_error>

#include "codec/base/text.hpp"

namespace jobstream::cli {
namespace {

struct Screen {
  std::mutex mutex;
  std::string progress;
};

Screen& screen() {
  static Screen the_screen;
  return the_screen;
}

/// Takes the progress line away while the text is written.
bool write_line(std::FILE* stream, std::string_view text) {
  const std::lock_guard held(screen().mutex);
  const std::string& progress = screen().progress;
  if (!progress.empty()) std::fputs("\r\x1b[K", stderr);
  const std::string line = std::string(text) + '\n';
  const bool written = std::fwrite(line.data(), 1, line.size(), stream) == line.size() && std::fflush(stream) == 0;
  if (written && !progress.empty()) std::fputs(progress.c_str(), stderr);
  return written;
}

std::size_t width_of(const std::string& utf8) {
  return static_cast<std::size_t>(
      std::ranges::count_if(utf8, [](char c) { return (static_cast<unsigned char>(c) & 0xc0U) != 0x80; }));
}

}  // namespace

void print(std::string_view text) {
  if (write_line(stdout, text)) return;
  say("cannot write to stdout: " + std::generic_category().message(errno));
  std::_Exit(1);
}

void say(std::string_view remark) { write_line(stderr, "jobstream: " + codec::printable(remark)); }

void say_notice(const Notice& notice) {
  say(notice.message + (notice.kind == Notice::Kind::disconnected ? "; trying again" : ""));
}

void show_progress(std::string_view line) {
  if (isatty(STDERR_FILENO) == 0) return;
  const std::lock_guard held(screen().mutex);
  screen().progress = line;
  fmt::print(stderr, "\r\x1b[K{}", line);
}

Table::Table(std::vector<std::string> headings) : widths_(headings.size()) {
  for (std::string& heading : headings) {
    right_aligned_.push_back(heading.starts_with('>'));
    if (right_aligned_.back()) heading.erase(0, 1);
  }
  add_row(headings);
}

void Table::add_row(const std::vector<std::string>& cells) {
  std::vector<std::string>& row = rows_.emplace_back();
  for (std::size_t column = 0; column < cells.size(); ++column) {
    row.push_back(codec::printable(cells[column]));
    widths_[column] = std::max(widths_[column], width_of(row.back()));
  }
}

std::string Table::render() const {
  std::string text;
  for (const auto& row : rows_) {
    if (!text.empty()) text += '\n';
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths_[column] - width_of(row[column]), ' ');
      text += "  " + (right_aligned_[column] ? padding + row[column] : row[column] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1);
  }
  return text;
}

std::string format_unix_ms(std::uint64_t unix_ms) {
  const auto seconds = static_cast<std::time_t>(unix_ms / 1000);
  std::tm parts{};
  std::array<char, 32> text{};
  if (gmtime_r(&seconds, &parts) != nullptr) std::strftime(text.data(), text.size(), "%FT%T", &parts);
  return fmt::format("{}.{:03}Z", text.data(), unix_ms % 1000);
}

std::uint64_t unix_now_ms() {
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(std::chrono::duration_cast<std::chrono::milliseconds>(since_epoch).count());
}

}  // namespace jobstream::cli
