#pragma once

#include <array>
#include <vector>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/units.hpp"

namespace jobstream::bus {

/// Lets two threads wait for the same sockets, and wakes only one of them: the guest if it is waiting, and otherwise
/// the owner. So the thread that will use a message is usually the one that reads it, and none waits while it is busy.
class Poller {
 public:
  enum class Waiter : std::uint8_t { guest, owner };

  /// How many it opens. It throws std::system_error if it cannot.
  static constexpr std::size_t own_descriptors = 5;

  Poller();

  /// Reports each new signal of the descriptor once, until it is closed.
  void watch(int fd) const;
  /// Fills `ready` with the descriptors that have news. An interrupted wait counts as over.
  void wait(Waiter waiter, std::vector<int>& ready) const;
  /// Ends the thread's present wait, or its next.
  void wake(Waiter waiter = Waiter::owner) const { of(waiter).wakeup.signal(); }
  /// Ends the owner's wait at that time, or earlier, without waking it now. One thread at a time may call it.
  void set_alarm(Instant due_at, Instant now);

 private:
  struct WaitSet {
    Descriptor epoll;
    Wakeup wakeup{};
  };

  [[nodiscard]] const WaitSet& of(Waiter waiter) const { return sets_[static_cast<std::size_t>(waiter)]; }

  std::array<WaitSet, 2> sets_;
  Descriptor alarm_;
  Instant alarm_at_ = never;
};

}  // namespace jobstream::bus
