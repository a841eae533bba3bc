// Quantities as people write them. The parsers throw std::invalid_argument.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "codec/base/units.hpp"

namespace jobstream::cli {

/// Such as 4096, 4,096 or 4_096.
std::size_t parse_count(std::string_view text);
/// Such as 1024, 64KiB, 256Mi or 1.5GB.
std::size_t parse_size(std::string_view text);
/// Such as 250ms, 1.5s, 5m or 1h30m.
Millis parse_duration(std::string_view text);

struct Rate {
  double per_second = 0;
  /// What it is written over.
  Millis period = std::chrono::seconds(1);
};
/// Such as 10/s, 0.5/m, 1000/h or 1/10s.
Rate parse_rate(std::string_view text);
/// Over a second, a minute or an hour, whichever reads best.
Rate readable_rate(double per_second);

/// Exact, in the largest unit that fits.
std::string format_size(std::size_t bytes);
std::string format_duration(Millis duration);
/// Rounded, for reading at a glance.
std::string format_age(Millis age);
std::string format_rate(Rate rate);

/// ISO 8601, in UTC, to the millisecond.
std::string format_unix_ms(std::uint64_t unix_ms);
std::uint64_t unix_now_ms();

}  // namespace jobstream::cli
