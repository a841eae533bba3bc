#pragma once

#include <array>
#include <zmq.hpp>

#include "codec/base/limits.hpp"
#include "codec/base/pool.hpp"

namespace jobstream::bus {

/// Puts off freeing the last few large messages that a client has read.
///
/// libzmq allocates each one anew. When a client catches up and all of them are free, glibc gives their pages back to
/// the kernel, and the next messages fault them in again. A few that stay allocated keep the heap from shrinking.
class RecentMessages {
 public:
  static constexpr std::size_t max_messages = 32;
  /// Smaller messages are parts of libzmq's receive buffer, which it can reuse only when all of them are gone.
  static constexpr std::size_t min_message_bytes = 8 * kibibyte;
  /// A batch may run over by its last job.
  static constexpr std::size_t max_message_bytes = 2 * codec::batch_bytes;

  /// Takes the message if it is worth keeping, and leaves the oldest in its place.
  void keep(zmq::message_t& message) {
    if (!pools_are_on || message.size() < min_message_bytes || message.size() > max_message_bytes) return;
    messages_[oldest_].swap(message);
    oldest_ = (oldest_ + 1) % max_messages;
  }

 private:
  std::array<zmq::message_t, max_messages> messages_;
  std::size_t oldest_ = 0;
};

}  // namespace jobstream::bus
