#include "sidecar/cli/units.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "codec/base/text.hpp"

namespace jobstream::cli {
namespace {

struct Unit {
  std::string_view name;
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
constexpr double largest_exact = 9e15;

std::string_view take_while(std::string_view& text, int (*belongs)(int)) {
  const auto* end = std::ranges::find_if_not(text, [&](char c) { return belongs(static_cast<unsigned char>(c)) != 0; });
  const std::string_view taken(text.begin(), end);
  text.remove_prefix(taken.size());
  return taken;
}

/// Takes a number and its unit off the front. The amount must come out whole.
std::optional<std::uint64_t> take_amount(std::string_view& text, std::span<const Unit> units) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  text = {end, text.end()};
  take_while(text, std::isblank);
  const std::string_view name = take_while(text, std::isalpha);
  take_while(text, std::isblank);
  const auto unit = std::ranges::find_if(units, [&](const Unit& each) {
    return std::ranges::equal(each.name, name,
                              [](char left, char right) { return std::tolower(left) == std::tolower(right); });
  });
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
  std::string_view rest = text;
  const auto bytes = take_amount(rest, size_units);
  if (!bytes || !rest.empty())
    throw std::invalid_argument(codec::excerpt(text) + " is not a size such as 512KiB or 256MiB");
  return *bytes;
}

Millis parse_duration(std::string_view text) {
  if (text == "0") return {};
  std::uint64_t total_ms = 0;
  std::string_view rest = text;
  do {
    const auto part_ms = take_amount(rest, duration_units);
    total_ms += part_ms.value_or(0);
    if (!part_ms || static_cast<double>(total_ms) >= largest_exact) {
      throw std::invalid_argument(codec::excerpt(text) + " is not a time such as 250ms, 5s or 10m");
    }
  } while (!rest.empty());
  return Millis(total_ms);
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

}  // namespace jobstream::cli
