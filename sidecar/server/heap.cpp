#include "sidecar/server/heap.hpp"

#include <malloc.h>

#include <algorithm>
#include <utility>

namespace jobstream::server {

void tune_heap() {
  // By default glibc returns each batch's memory to the kernel, and faults it in again for the next.
  mallopt(M_TRIM_THRESHOLD, 8 * mebibyte);  // NOLINT(concurrency-mt-unsafe): the other thread is idle
  mallopt(M_MMAP_THRESHOLD, 4 * mebibyte);  // NOLINT(concurrency-mt-unsafe)
}

void HeapTrimmer::observe(std::size_t load_bytes, Instant now) {
  recent_peak_bytes_ = std::max(recent_peak_bytes_, load_bytes);
  if (now < check_at_) return;
  check_at_ = now + std::chrono::seconds(1);
  // Only after a whole second at under half the peak, so that a load that merely swings is never trimmed.
  const std::size_t recent_bytes = std::exchange(recent_peak_bytes_, 0);
  peak_bytes_ = std::max(peak_bytes_, recent_bytes);
  if (2 * recent_bytes + 2 * mebibyte > peak_bytes_) return;
  malloc_trim(0);
  peak_bytes_ = recent_bytes;
}

}  // namespace jobstream::server
