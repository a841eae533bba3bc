#pragma once

#include <string>
#include <vector>

namespace jobstream::cli {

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

}  // namespace jobstream::cli
