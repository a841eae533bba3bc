// The process's log, on stderr. Every message is escaped, so users' text cannot forge a line or steer a terminal.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string_view>

namespace jobstream::log {

enum class Level : std::uint8_t { trace, debug, info, warn, error, off };
enum class Format : std::uint8_t { text, json };

/// Until this is called, nothing is logged.
void configure(Level level, Format format);
bool enabled(Level level);
void write_line(Level level, std::string_view message);

template <class... Arguments>
void write(Level level, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (enabled(level)) write_line(level, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace jobstream::log
