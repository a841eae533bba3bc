#include "sidecar/cli/table.hpp"

#include <absl/strings/ascii.h>
#include <utf8.h>

#include <algorithm>

#include "codec/base/text.hpp"

namespace jobstream::cli {
namespace {

std::size_t width_of(const std::string& text) {
  return static_cast<std::size_t>(utf8::distance(text.begin(), text.end()));
}

}  // namespace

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
    absl::StripTrailingAsciiWhitespace(&text);
  }
  return text;
}

}  // namespace jobstream::cli
