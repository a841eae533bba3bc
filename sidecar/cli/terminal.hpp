// What the commands print. Results go to stdout, and remarks to stderr.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "jobstream/connection.hpp"

namespace jobstream::cli {

/// Writes `text` and a newline to stdout at once. If that fails the process exits, since its results would be lost.
void print(std::string_view text);
/// Writes one escaped line to stderr.
void say(std::string_view remark);
void say_notice(const Notice& notice);
/// Keeps one line at the bottom of stderr, if that is a terminal. Empty removes it.
void show_progress(std::string_view line);

/// Columns of escaped text. A heading that starts with '>' aligns its column to the right.
class Table {
 public:
  explicit Table(std::vector<std::string> headings);
  void add_row(const std::vector<std::string>& cells);
  [[nodiscard]] bool empty() const { return rows_.size() == 1; }
  [[nodiscard]] std::string render() const;

 private:
  std::vector<bool> right_aligned_;
  std::vector<std::size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

/// ISO 8601, in UTC, to the millisecond.
std::string format_unix_ms(std::uint64_t unix_ms);
std::uint64_t unix_now_ms();

}  // namespace jobstream::cli
