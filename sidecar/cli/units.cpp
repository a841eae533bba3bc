#include "sidecar/cli/units.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

#include "codec/base/text.hpp"

namespace jobstream::cli {
namespace {

struct Unit {
  const char* name;
  std::uint64_t factor;
};

// The units used for output come first, largest first, down to the factor 1.
constexpr auto size_units = std::to_array<Unit>({{"GiB", 1U << 30U},
                                                 {"MiB", 1U << 20U},
                                                 {"KiB", 1U << 10U},
                                                 {"B", 1},
                                                 {"", 1},
                                                 {"Gi", 1U << 30U},
                                                 {"Mi", 1U << 20U},
                                                 {"Ki", 1U << 10U},
                                                 {"GB", 1'000'000'000},
                                                 {"MB", 1'000'000},
                                                 {"KB", 1'000},
                                                 {"G", 1'000'000'000},
                                                 {"M", 1'000'000},
                                                 {"K", 1'000}});
constexpr auto duration_units = std::to_array<Unit>(
    {{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1'000}, {"ms", 1}, {"min", 60'000}, {"sec", 1'000}});
/// A double holds every whole number up to this one.
constexpr double largest_exact = 9e15;

/// Takes a number and its unit off the front. The amount must come out whole.
std::optional<std::uint64_t> take_amount(absl::string_view& text, std::span<const Unit> units) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  text = absl::StripLeadingAsciiWhitespace(text.substr(static_cast<std::size_t>(end - text.begin())));
  const std::string name(text.begin(), std::ranges::find_if_not(text, absl::ascii_isalpha));
  text = absl::StripLeadingAsciiWhitespace(text.substr(name.size()));
  const auto unit =
      std::ranges::find_if(units, [&](const Unit& each) { return absl::EqualsIgnoreCase(each.name, name); });
  if (unit == units.end()) return std::nullopt;
  const double amount = number * static_cast<double>(unit->factor);
  if (!(amount >= 0 && amount < largest_exact) || std::abs(amount - std::round(amount)) > 1e-6) return std::nullopt;
  return static_cast<std::uint64_t>(std::llround(amount));
}

std::string format_exactly(std::uint64_t amount, std::span<const Unit> units) {
  if (amount == 0) return "0";
  const Unit& unit = *std::ranges::find_if(units, [&](const Unit& each) { return amount % each.factor == 0; });
  return fmt::format("{}{}", amount / unit.factor, unit.name);
}

double jobs_per_period(Rate rate) { return rate.per_second * std::chrono::duration<double>(rate.period).count(); }

}  // namespace

std::size_t parse_count(std::string_view text) {
  std::string digits(text);
  for (std::size_t at = digits.size(); at > 4 && (digits[at - 4] == ',' || digits[at - 4] == '_'); at -= 4)
    digits.erase(at - 4, 1);
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (error != std::errc() || end != digits.data() + digits.size())
    throw std::invalid_argument(codec::excerpt(text) + " is not a whole number");
  return count;
}

std::size_t parse_size(std::string_view text) {
  absl::string_view rest(text.data(), text.size());
  const auto bytes = take_amount(rest, size_units);
  if (!bytes || !rest.empty())
    throw std::invalid_argument(codec::excerpt(text) + " is not a size such as 512KiB or 256MiB");
  return *bytes;
}

Millis parse_duration(std::string_view text) {
  if (text == "0") return {};
  std::uint64_t total_ms = 0;
  absl::string_view rest(text.data(), text.size());
  do {
    const auto part_ms = take_amount(rest, duration_units);
    total_ms += part_ms.value_or(0);
    if (!part_ms || static_cast<double>(total_ms) >= largest_exact) {
      throw std::invalid_argument(codec::excerpt(text) + " is not a time such as 250ms, 5s or 10m");
    }
  } while (!rest.empty());
  return Millis(total_ms);
}

Rate parse_rate(std::string_view text) {
  double jobs = 0;
  const auto [slash, error] = std::from_chars(text.begin(), text.end(), jobs);
  if (error == std::errc() && jobs >= 0 && slash != text.end() && *slash == '/') {
    std::string period(slash + 1, text.end());
    if (absl::ascii_isalpha(period[0])) period.insert(0, "1");
    absl::string_view rest = period;
    if (const Millis length(take_amount(rest, duration_units).value_or(0)); length > Millis(0) && rest.empty())
      return {jobs / std::chrono::duration<double>(length).count(), length};
  }
  throw std::invalid_argument(codec::excerpt(text) + " is not a rate such as 10/s, 0.5/s, 100/m or 1000/h");
}

Rate readable_rate(double per_second) {
  using namespace std::chrono_literals;
  const std::array rates{Rate{per_second, 1s}, Rate{per_second, 1min}, Rate{per_second, 1h}};
  // Shares that are added up again are a little off.
  const auto is_large = [](Rate rate) { return jobs_per_period(rate) > 1 - 1e-6; };
  const auto is_round = [&](Rate rate) {
    return is_large(rate) && std::abs(std::remainder(jobs_per_period(rate), 0.01)) < 1e-6;
  };
  const auto* best = std::ranges::find_if(rates, is_round);
  if (best == rates.end()) best = std::ranges::find_if(rates, is_large);
  return best == rates.end() ? rates.back() : *best;
}

std::string format_size(std::size_t bytes) { return format_exactly(bytes, size_units); }

std::string format_duration(Millis duration) {
  return format_exactly(static_cast<std::uint64_t>(duration.count()), duration_units);
}

std::string format_age(Millis age) {
  const double seconds = std::chrono::duration<double>(age).count();
  if (seconds < 1) return fmt::format("{}ms", age.count());
  if (seconds < 120) return fmt::format("{:.1f}s", seconds);
  return seconds < 7200 ? fmt::format("{:.0f}m", seconds / 60) : fmt::format("{:.1f}h", seconds / 3600);
}

std::string format_rate(Rate rate) {
  const double jobs = jobs_per_period(rate);
  std::string period = format_duration(rate.period);
  if (period[0] == '1' && absl::ascii_isalpha(period[1])) period.erase(0, 1);
  return jobs < 1000 ? fmt::format("{:.4g}/{}", jobs, period) : fmt::format("{:.0f}/{}", jobs, period);
}

std::string format_unix_ms(std::uint64_t unix_ms) {
  const absl::Time time = absl::UnixEpoch() + absl::Milliseconds(unix_ms);
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone());
}

std::uint64_t unix_now_ms() {
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(std::chrono::duration_cast<Millis>(since_epoch).count());
}

}  // namespace jobstream::cli
