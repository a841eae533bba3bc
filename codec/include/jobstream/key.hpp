#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace jobstream {

/// Names a job: an unsigned integer, or 1 to 255 bytes of UTF-8.
/// Under one broker name a key stands for one input for good.
class Key {
 public:
  Key() = default;
  template <std::integral Integer>
  Key(Integer number) : number_(static_cast<std::uint64_t>(number)) {
    if (std::cmp_less(number, 0)) throw std::invalid_argument("key must not be negative");
  }
  Key(std::string text);
  Key(const char* text) : Key(std::string(text)) {}

  [[nodiscard]] bool is_text() const { return !text_.empty(); }
  /// 0 for a text key.
  [[nodiscard]] std::uint64_t number() const { return number_; }
  /// Empty for an integer key.
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::string to_string() const { return is_text() ? text_ : std::to_string(number_); }

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the generated comparison with 0 for one with a pointer
  friend auto operator<=>(const Key&, const Key&) = default;

 private:
  std::uint64_t number_ = 0;
  std::string text_;
};

}  // namespace jobstream
