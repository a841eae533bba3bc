#include "bus/zmq/poller.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

namespace jobstream::bus {
namespace {

Descriptor make_epoll() { return Descriptor::checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"); }

/// Edge-triggered, so that neither a wake-up nor the alarm costs a read.
void add(const Descriptor& epoll, int fd, std::uint32_t more_flags = 0) {
  epoll_event event{EPOLLIN | EPOLLET | more_flags, {.fd = fd}};
  if (epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &event) != 0)
    throw std::system_error(errno, std::generic_category(), "epoll_ctl");
}

}  // namespace

Poller::Poller()
    : sets_{WaitSet{make_epoll()}, WaitSet{make_epoll()}},
      alarm_(Descriptor::checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd_create")) {
  for (const WaitSet& set : sets_) add(set.epoll, set.wakeup.fd());
  add(of(Waiter::owner).epoll, alarm_.get());
}

void Poller::watch(int fd) const {
  // Linux tries exclusive watchers in the order in which they were added, until one has a thread that waits. Another
  // order would only be slower.
  for (const WaitSet& set : sets_) add(set.epoll, fd, EPOLLEXCLUSIVE);
}

void Poller::wait(Waiter waiter, std::vector<int>& ready) const {
  ready.clear();
  std::array<epoll_event, 64> events;  // NOLINT(cppcoreguidelines-pro-type-member-init): the kernel fills it
  // News that was left here would not reach the other thread.
  for (int timeout_ms = -1;; timeout_ms = 0) {
    const int count = epoll_wait(of(waiter).epoll.get(), events.data(), std::ssize(events), timeout_ms);
    for (int index = 0; index < count; ++index) ready.push_back(events[static_cast<std::size_t>(index)].data.fd);
    if (count < std::ssize(events)) return;
  }
}

void Poller::set_alarm(Instant due_at, Instant now) {
  // Under load the due time moves on with every message, so an alarm stays until it is less than half of the way there.
  if (alarm_at_ > now && alarm_at_ <= due_at && alarm_at_ - now >= due_at - alarm_at_) return;
  // A time of zero would turn it off.
  alarm_at_ = std::max(due_at, now);
  const auto nanoseconds = std::chrono::nanoseconds(alarm_at_.time_since_epoch()).count();
  const itimerspec when{{}, {nanoseconds / std::nano::den, nanoseconds % std::nano::den}};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &when, nullptr);
}

}  // namespace jobstream::bus
