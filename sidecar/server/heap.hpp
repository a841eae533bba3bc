// glibc's allocator, set up for batches that come and go.
#pragma once

#include "codec/messages/protocol.hpp"

namespace jobstream::server {

/// Call it before any thread starts.
void tune_heap();

/// Returns freed memory to the system after a peak. On its own glibc returns only what is free at the very top.
class HeapTrimmer {
 public:
  /// `load_bytes` is a rough figure for what is in use.
  void observe(std::size_t load_bytes, Instant now);

 private:
  std::size_t peak_bytes_ = 0;
  std::size_t recent_peak_bytes_ = 0;
  Instant check_at_;
};

}  // namespace jobstream::server
