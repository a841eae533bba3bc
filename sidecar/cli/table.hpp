#pragma once

#include <string>
#include <vector>

namespace jobstream::cli {

/// Columns of escaped text. A heading that starts with '>' aligns its column to the right. One that ends with '?'
/// is left out if all its cells are empty, and otherwise has a dash for those.
class Table {
 public:
  explicit Table(std::vector<std::string> headings);
  void add_row(const std::vector<std::string>& cells);
  [[nodiscard]] bool empty() const { return rows_.size() == 1; }
  [[nodiscard]] std::string render() const;

 private:
  struct Column {
    bool is_right_aligned = false;
    bool is_shown = true;
    std::size_t width = 0;
  };

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace jobstream::cli
