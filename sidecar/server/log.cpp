#include "sidecar/server/log.hpp"

#include <absl/time/time.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "codec/base/text.hpp"
#include "codec/msgpack/map_builder.hpp"

namespace jobstream::log {
namespace {

struct Log {
  Level level = Level::off;
  Format format = Format::text;
  spdlog::logger logger{"jobstream", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
};

Log& the_log() {
  static Log log;
  return log;
}

std::string json_line(spdlog::level::level_enum level, std::string_view message) {
  const absl::Time now = absl::FromChrono(std::chrono::system_clock::now());
  const spdlog::string_view_t level_name = spdlog::level::to_string_view(level);
  return codec::MapBuilder()
      .add("time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", now, absl::UTCTimeZone()))
      .add("level", std::string_view(level_name.data(), level_name.size()))
      .add("message", message)
      .to_json();
}

}  // namespace

void configure(Level level, Format format) {
  Log& log = the_log();
  log.level = level;
  log.format = format;
  log.logger.set_level(spdlog::level::trace);
  log.logger.set_pattern(format == Format::json ? "%v" : "%Y-%m-%dT%H:%M:%S.%eZ %-7l %v",
                         spdlog::pattern_time_type::utc);
}

bool enabled(Level level) { return level >= the_log().level; }

void write_line(Level level, std::string_view message) {
  static_assert(static_cast<int>(Level::error) == spdlog::level::err);
  Log& log = the_log();
  const auto spdlog_level = static_cast<spdlog::level::level_enum>(level);
  const std::string line = log.format == Format::json ? json_line(spdlog_level, message) : codec::printable(message);
  log.logger.log(spdlog_level, spdlog::string_view_t(line));
}

}  // namespace jobstream::log
