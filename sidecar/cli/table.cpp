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

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    Column& column = columns_.emplace_back(Column{heading.starts_with('>'), !heading.ends_with('?')});
    if (column.is_right_aligned) heading.erase(0, 1);
    if (!column.is_shown) heading.pop_back();
    column.width = width_of(heading);
  }
  rows_.push_back(std::move(headings));
}

void Table::add_row(const std::vector<std::string>& cells) {
  std::vector<std::string>& row = rows_.emplace_back();
  for (std::size_t index = 0; index < cells.size(); ++index) {
    Column& column = columns_[index];
    row.push_back(cells[index].empty() ? "-" : codec::printable(cells[index]));
    column.is_shown = column.is_shown || !cells[index].empty();
    column.width = std::max(column.width, width_of(row.back()));
  }
}

std::string Table::render() const {
  std::string text;
  for (const auto& row : rows_) {
    if (!text.empty()) text += '\n';
    for (std::size_t index = 0; index < row.size(); ++index) {
      const Column& column = columns_[index];
      if (!column.is_shown) continue;
      const std::string padding(column.width - width_of(row[index]), ' ');
      text += "  " + (column.is_right_aligned ? padding + row[index] : row[index] + padding);
    }
    absl::StripTrailingAsciiWhitespace(&text);
  }
  return text;
}

}  // namespace jobstream::cli
