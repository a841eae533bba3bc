#pragma once

#include <cstddef>

namespace jobstream {

/// Starts loading an object into the cache. With thousands of jobs in flight, a job's records have left the cache by
/// the time they are next needed. It changes nothing and never faults, so the pointer may be null.
template <class T>
void prefetch(const T* object, std::size_t size_bytes = sizeof(T)) {
  constexpr std::size_t cache_line_bytes = 64;
  if (object == nullptr) return;
  const char* bytes = reinterpret_cast<const char*>(object);
  for (std::size_t offset = 0; offset < size_bytes; offset += cache_line_bytes) __builtin_prefetch(bytes + offset);
  __builtin_prefetch(bytes + size_bytes - 1);
  // GCC takes a function that only prefetches for one without effect, and drops the calls.
  asm volatile("");
}

/// How many items ahead a loop should prefetch.
inline constexpr std::size_t prefetch_distance = 8;

}  // namespace jobstream
