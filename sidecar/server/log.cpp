#include "sidecar/server/log.hpp"

#include <absl/time/time.h>

#include <array>

#include "codec/base/text.hpp"
#include "codec/msgpack/map_builder.hpp"

namespace jobstream::log {
namespace {

struct Log {
  Level level = Level::off;
  Format format = Format::text;
  Sink sink{[](std::string_view /*line*/) {}, [] { return std::uint64_t{0}; }};
};

constinit Log the_log;

}  // namespace

void configure(Level level, Format format, Sink sink) { the_log = {level, format, sink}; }

bool enabled(Level level) { return level >= the_log.level; }

std::string format_line(Level level, std::string_view message) {
  constexpr std::array<std::string_view, 5> level_names{"trace", "debug", "info", "warning", "error"};
  const std::string_view level_name = level_names.at(static_cast<std::size_t>(level));
  const absl::Time now = absl::FromChrono(std::chrono::system_clock::now());
  const std::string time = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", now, absl::UTCTimeZone());
  if (the_log.format == Format::text) return fmt::format("{} {:7} {}", time, level_name, codec::printable(message));
  return codec::MapBuilder().add("time", time).add("level", level_name).add("message", message).to_json();
}

void write_line(Level level, std::string_view message) { the_log.sink.write(format_line(level, message)); }

std::uint64_t dropped_lines() { return the_log.sink.dropped_lines(); }

bool Throttle::allows_line() {
  const Instant now = std::chrono::steady_clock::now();
  if (now < quiet_until_) return false;
  quiet_until_ = now + std::chrono::seconds(10);
  return true;
}

}  // namespace jobstream::log
