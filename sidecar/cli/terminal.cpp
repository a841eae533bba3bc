#include "sidecar/cli/terminal.hpp"

#include <fmt/format.h>
#include <unistd.h>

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

/// Erases the progress line first and draws it again afterwards, so that the two do not mix.
bool write_line(std::FILE* stream, std::string_view text) {
  const std::lock_guard lock(screen().mutex);
  const std::string& progress = screen().progress;
  if (!progress.empty()) std::fputs("\r\x1b[K", stderr);
  const std::string line = std::string(text) + '\n';
  const bool written = std::fwrite(line.data(), 1, line.size(), stream) == line.size() && std::fflush(stream) == 0;
  if (written && !progress.empty()) std::fputs(progress.c_str(), stderr);
  return written;
}

}  // namespace

void print(std::string_view text) {
  if (write_line(stdout, text)) return;
  print_remark("cannot write to stdout: " + std::generic_category().message(errno));
  std::_Exit(1);
}

void print_remark(std::string_view remark) { write_line(stderr, "jobstream: " + codec::printable(remark)); }

void print_notice(const Notice& notice) {
  print_remark(notice.message + (notice.kind == Notice::Kind::disconnected ? "; trying again" : ""));
}

void show_progress(std::string_view line) {
  if (isatty(STDERR_FILENO) == 0) return;
  const std::lock_guard lock(screen().mutex);
  screen().progress = line;
  fmt::print(stderr, "\r\x1b[K{}", line);
}

}  // namespace jobstream::cli
