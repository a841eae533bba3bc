#include "sidecar/runner/command/progress.hpp"

#include <algorithm>
#include <utility>

#include "codec/msgpack/fields.hpp"
#include "sidecar/runner/result.hpp"

namespace jobstream::runner {
namespace {

constexpr std::size_t max_progress_line_bytes = max_json_expansion * codec::max_progress_bytes;
constexpr std::ptrdiff_t max_lines_per_second = 10'000;

}  // namespace

void ProgressReader::read(std::string_view piece, Instant now) {
  watch_for_flood(piece, now);
  const std::string text = unfinished_ + std::string(piece);
  const std::size_t finished_bytes = text.rfind('\n') + 1;
  // One byte beyond the limit is enough to know later that the line was too long.
  unfinished_ = text.substr(finished_bytes, max_progress_line_bytes + 1);
  for (std::string_view lines(text.data(), finished_bytes); !lines.empty();) {
    lines.remove_suffix(1);
    const std::size_t start = lines.rfind('\n') + 1;
    if (report_line(lines.substr(start))) return;
    lines = lines.substr(0, start);
  }
}

bool ProgressReader::report_line(std::string_view line) {
  if (line.size() <= max_progress_line_bytes) {
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    if (line.empty()) return false;
    if (const Variables value = value_of(line); codec::is_progress(value.view().msgpack())) {
      report_(value);
      return true;
    }
  }
  warn_once("a line of its progress is over 4 KiB or nested over 64 deep, and such lines are ignored");
  return false;
}

Variables ProgressReader::value_of(std::string_view line) {
  try {
    if (starts_like_object(line)) return Variables::from_json(line);
  } catch (const ValueError& error) {
    warn_once(std::string(R"(its progress is reported as {"progress": ...}, and not as an object: )") + error.what());
  }
  return wrap_text("progress", line);
}

void ProgressReader::watch_for_flood(std::string_view piece, Instant now) {
  if (now >= second_ends_at_) {
    second_ends_at_ = now + std::chrono::seconds(1);
    lines_in_second_ = 0;
  }
  lines_in_second_ += std::ranges::count(piece, '\n');
  if (lines_in_second_ > max_lines_per_second)
    warn_once("it writes over 10,000 lines of progress a second, of which only the latest counts");
}

void ProgressReader::warn_once(std::string_view warning) {
  if (!std::exchange(has_warned_, true)) warn_(warning);
}

}  // namespace jobstream::runner
