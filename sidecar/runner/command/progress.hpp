// Turns the lines that a command writes to its progress descriptor into its job's progress.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "codec/base/units.hpp"
#include "jobstream/value.hpp"

namespace jobstream::runner {

/// Each line replaces the one before, so of those that arrive together, only the last that fits is reported.
class ProgressReader {
 public:
  /// `warn` gets at most one sentence.
  ProgressReader(std::function<void(const Variables&)> report, std::function<void(std::string_view)> warn)
      : report_(std::move(report)), warn_(std::move(warn)) {}

  void read(std::string_view piece, Instant now);

 private:
  /// Returns false if the line is blank or too large.
  bool report_line(std::string_view line);
  Variables value_of(std::string_view line);
  void watch_for_flood(std::string_view piece, Instant now);
  void warn_once(std::string_view warning);

  std::function<void(const Variables&)> report_;
  std::function<void(std::string_view)> warn_;
  /// The start of a line whose end has yet to come.
  std::string unfinished_;
  Instant second_ends_at_;
  std::ptrdiff_t lines_in_second_ = 0;
  bool has_warned_ = false;
};

}  // namespace jobstream::runner
