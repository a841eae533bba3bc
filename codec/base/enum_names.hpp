#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace jobstream::codec {

/// Each enumeration's wire names, in its order.
template <class Enum>
inline constexpr std::array<std::string_view, 0> names{};

template <class Enum>
constexpr std::size_t index_of(Enum value) {
  return static_cast<std::size_t>(value);
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return names<Enum>[index_of(value)];
}

template <class Enum>
constexpr std::optional<Enum> parse_enum(std::string_view name) {
  for (std::size_t index = 0; index < names<Enum>.size(); ++index) {
    if (names<Enum>[index] == name) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

}  // namespace jobstream::codec
