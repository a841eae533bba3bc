// How a pod's threads wait, and are told to end.
#pragma once

#include <array>
#include <atomic>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/units.hpp"

namespace jobstream::postgres {

/// How long a thread leaves the database alone after an error.
inline constexpr Millis pause_after_error{250};

inline Instant now() { return std::chrono::steady_clock::now(); }

/// Returns when one of the descriptors is readable, or at the deadline. A descriptor of -1 is ignored.
inline void wait_until(Instant deadline, std::same_as<int> auto... descriptors) {
  std::array entries{bus::readable(descriptors)...};
  bus::poll_for(entries, std::min<Instant::duration>(deadline - now(), std::chrono::minutes(1)));
}

/// Asks a thread to end. Its descriptor stays readable from then on.
class StopFlag {
 public:
  void set() {
    is_set_ = true;
    wakeup_.signal();
  }
  [[nodiscard]] bool is_set() const { return is_set_; }
  [[nodiscard]] int fd() const { return wakeup_.fd(); }

 private:
  std::atomic<bool> is_set_ = false;
  bus::Wakeup wakeup_;
};

}  // namespace jobstream::postgres
