#include "sidecar/server/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "codec/base/text.hpp"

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

}  // namespace

void configure(Level level, Format format) {
  Log& log = the_log();
  log.level = level;
  log.format = format;
  log.logger.set_level(spdlog::level::trace);
  log.logger.set_pattern(format == Format::json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})"
                                                : "%Y-%m-%dT%H:%M:%S.%eZ %-7l %v",
                         spdlog::pattern_time_type::utc);
}

bool enabled(Level level) { return level >= the_log().level; }

void write_line(Level level, std::string_view message) {
  static_assert(static_cast<int>(Level::error) == spdlog::level::err);
  Log& log = the_log();
  const std::string escaped = log.format == Format::json ? codec::quote(message) : codec::printable(message);
  log.logger.log(static_cast<spdlog::level::level_enum>(level), spdlog::string_view_t(escaped));
}

}  // namespace jobstream::log
