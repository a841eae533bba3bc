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

/// Exact, in the largest unit that fits.
std::string format_size(std::size_t bytes);
std::string format_duration(Millis duration);
/// Rounded, for reading at a glance.
std::string format_age(Millis age);

/// ISO 8601, in UTC, to the millisecond.
std::string format_unix_ms(std::uint64_t unix_ms);
std::uint64_t unix_now_ms();

}  // namespace jobstream::cli
