#include "sidecar/cli/terminal.hpp"

#include <sys/stat.h>

#include <cstdlib>
#include <system_error>

#include "codec/base/text.hpp"
#include "sidecar/cli/stderr_queue.hpp"

namespace jobstream::cli {
namespace {

std::string format_remark(std::string_view remark) { return "jobstream: " + codec::printable(remark); }

StderrQueue& stderr_queue() {
  static StderrQueue* const queue = [] {
    auto* made = new StderrQueue(format_remark);
    std::atexit(flush_remarks);
    return made;
  }();
  return *queue;
}

bool are_same_file(int fd, int other_fd) {
  struct stat file {};
  struct stat other {};
  return fstat(fd, &file) == 0 && fstat(other_fd, &other) == 0 && file.st_dev == other.st_dev &&
         file.st_ino == other.st_ino;
}

bool is_regular_file(int fd) {
  struct stat file {};
  return fstat(fd, &file) == 0 && S_ISREG(file.st_mode);
}

int write_to_stdout(std::string_view bytes) {
  static const bool shares_stderr = are_same_file(STDOUT_FILENO, STDERR_FILENO);
  if (shares_stderr) return stderr_queue().write_in_turn(STDOUT_FILENO, bytes);
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  return write_fully(STDOUT_FILENO, bytes);
}

}  // namespace

void print(std::string_view text) {
  const int error = write_to_stdout(std::string(text) + '\n');
  if (error == 0) return;
  print_remark("cannot write to stdout: " + std::generic_category().message(error));
  flush_remarks();
  std::_Exit(1);
}

void print_remark(std::string_view remark) { stderr_queue().push(format_remark(remark)); }

void print_notice(const Notice& notice) {
  print_remark(notice.message + (notice.kind == Notice::Kind::disconnected ? "; trying again" : ""));
}

void show_progress(std::string_view line) {
  if (isatty(STDERR_FILENO) != 0) stderr_queue().set_progress(line);
}

void flush_remarks() {
  // The reader of a pipe may never come back, but a busy disk will.
  stderr_queue().flush(std::chrono::seconds(is_regular_file(STDERR_FILENO) ? 10 : 1));
}

void print_log_line(std::string_view line) { stderr_queue().push(line); }

void format_drop_notice_with(std::function<std::string(std::string_view message)> format) {
  stderr_queue().set_notice_format(std::move(format));
}

std::uint64_t dropped_line_count() { return stderr_queue().dropped_lines(); }

}  // namespace jobstream::cli
