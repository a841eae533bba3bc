// What the commands print. Results go to stdout, and remarks to stderr. Nothing waits for the reader of stderr: its
// lines are queued, and dropped and counted when the queue is full.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "jobstream/connection.hpp"

namespace jobstream::cli {

/// Writes `text` and a newline to stdout, and waits for room. If that fails the process exits, since its results would
/// be lost.
void print(std::string_view text);
/// Queues one escaped line for stderr.
void print_remark(std::string_view remark);
void print_notice(const Notice& notice);
/// Keeps one line at the bottom of stderr, if that is a terminal. Empty removes it.
void show_progress(std::string_view line);
/// Waits a short time for the queued lines to be written. A return from main does so too, but std::_Exit does not.
/// The first use of stderr starts its thread, so an early call also does that while threads are still to be had.
void flush_remarks();

/// Queues a line that is already escaped and formatted.
void print_log_line(std::string_view line);
/// Makes the line that reports dropped lines look like the rest of a log.
void format_drop_notice_with(std::function<std::string(std::string_view message)> format);
std::uint64_t dropped_line_count();

}  // namespace jobstream::cli
