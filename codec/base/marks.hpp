// Marks on rare branches, by which the simulation proves that it reached each of them.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

namespace jobstream {

/// Every mark in the program joins one list before main() starts, whether or not its branch ever runs.
struct Mark {
  explicit Mark(const char* branch) noexcept : name(branch), next(std::exchange(first, this)) {}

  static inline const Mark* first = nullptr;

  const char* name;
  const Mark* next;
  std::atomic<bool> reached = false;
};

/// A string literal as a template argument.
template <std::size_t size>
struct MarkName {
  constexpr MarkName(const char (&literal)[size]) {  // NOLINT(modernize-avoid-c-arrays): the type of a literal
    std::copy_n(literal, size, text.begin());
  }

  std::array<char, size> text{};
};

template <MarkName name>
inline Mark mark_named(name.text.data());

template <MarkName name>
void mark() {
  mark_named<name>.reached.store(true, std::memory_order_relaxed);
}

}  // namespace jobstream
