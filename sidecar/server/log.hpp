// The process's log. Every message is escaped, so users' text cannot forge a line or steer a terminal.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string_view>

#include "codec/base/units.hpp"

namespace jobstream::log {

enum class Level : std::uint8_t { trace, debug, info, warn, error, off };
enum class Format : std::uint8_t { text, json };

/// Where the lines go. It must not block, so it may have to drop some.
struct Sink {
  void (*write)(std::string_view line);
  std::uint64_t (*dropped_lines)();
};

/// Until this is called, nothing is logged.
void configure(Level level, Format format, Sink sink);
bool enabled(Level level);
std::string format_line(Level level, std::string_view message);
void write_line(Level level, std::string_view message);
std::uint64_t dropped_lines();

template <class... Arguments>
void write(Level level, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (enabled(level)) write_line(level, fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// For trouble that may repeat without end: it allows one line in 10 s.
class Throttle {
 public:
  bool allows_line();

 private:
  Instant quiet_until_;
};

}  // namespace jobstream::log
