#pragma once

#include <string_view>

#include "jobstream/key.hpp"

namespace jobstream::codec {

/// A key whose text lives elsewhere.
struct KeyView {
  std::uint64_t number = 0;
  std::string_view text{};

  [[nodiscard]] static KeyView of(const Key& key) { return {key.number(), key.text()}; }
  [[nodiscard]] Key to_key() const { return text.empty() ? Key(number) : Key(std::string(text)); }

  friend auto operator<=>(const KeyView&, const KeyView&) = default;  // NOLINT(modernize-use-nullptr): see Key
};

/// As a message names it: a number, or text in quotes.
std::string describe_key(const Key& key);

}  // namespace jobstream::codec
