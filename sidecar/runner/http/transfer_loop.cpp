#include "sidecar/runner/http/transfer_loop.hpp"

#include <sys/epoll.h>

#include <array>

namespace jobstream::runner {
namespace {

using Clock = std::chrono::steady_clock;

CURLM* make_multi() {
  CURLM* multi = curl().multi_init();
  if (multi == nullptr) throw std::bad_alloc();
  return multi;
}

}  // namespace

TransferLoop::TransferLoop()
    : epoll_(bus::Descriptor::checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      multi_(make_multi(), curl().multi_cleanup) {
  epoll_event woken{.events = EPOLLIN, .data = {.fd = wakeup_.fd()}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, wakeup_.fd(), &woken);
  const curl_socket_callback on_socket = [](CURL*, curl_socket_t fd, int what, void* self, void*) {
    static_cast<TransferLoop*>(self)->watch(fd, what);
    return 0;
  };
  const curl_multi_timer_callback on_timer = [](CURLM*, long delay_ms, void* self) {
    static_cast<TransferLoop*>(self)->timer_due_at_ = delay_ms < 0 ? never : Clock::now() + Millis(delay_ms);
    return 0;
  };
  curl().multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, on_socket);
  curl().multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
  curl().multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, on_timer);
  curl().multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
}

void TransferLoop::add(CURL* transfer, void* owner) {
  curl().easy_setopt(transfer, CURLOPT_PRIVATE, owner);
  if (const CURLMcode code = curl().multi_add_handle(multi_.get(), transfer); code != CURLM_OK)
    throw std::runtime_error(curl().multi_strerror(code));
}

void TransferLoop::remove(CURL* transfer) { curl().multi_remove_handle(multi_.get(), transfer); }

void TransferLoop::watch(int fd, int what) {
  const auto index = static_cast<std::size_t>(fd);
  wanted_.resize(std::max(wanted_.size(), index + 1));
  wanted_[index] = ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) | ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U);
  arm(fd);
}

/// A socket is armed for one event at a time, and stays in the set until it is closed. Most requests then cost one
/// change to the set instead of two. libcurl ignores a late event for a socket that it has let go of.
void TransferLoop::arm(int fd) const {
  const std::uint32_t wanted = wanted_[static_cast<std::size_t>(fd)];
  epoll_event event{.events = wanted | EPOLLONESHOT, .data = {.fd = fd}};
  if (wanted != 0 && epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event) < 0)
    epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event);
}

void TransferLoop::turn(Instant until) {
  const Instant now = Clock::now();
  const Instant wake_at = std::clamp(std::min(until, timer_due_at_), now, now + std::chrono::hours(1));
  const auto timeout_ms = static_cast<int>(std::chrono::ceil<Millis>(wake_at - now).count());
  std::array<epoll_event, 256> events;  // NOLINT(cppcoreguidelines-pro-type-member-init): epoll_wait() fills it
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    const int fd = event.data.fd;
    if (fd == wakeup_.fd()) {
      wakeup_.clear();
      continue;
    }
    // libcurl learns more of an error by reading than from being told that there is one.
    act(fd, ((event.events & (EPOLLIN | EPOLLERR | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
                ((event.events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0));
    arm(fd);
  }
  if (timer_due_at_ > Clock::now()) return;
  timer_due_at_ = never;
  act(CURL_SOCKET_TIMEOUT, 0);
}

void TransferLoop::act(int fd, int events) {
  int running = 0;
  curl().multi_socket_action(multi_.get(), fd, events, &running);
}

std::optional<TransferLoop::Finished> TransferLoop::take_finished() {
  int left = 0;
  const CURLMsg* message = curl().multi_info_read(multi_.get(), &left);
  if (message == nullptr) return std::nullopt;
  Finished finished{.code = message->data.result};
  curl().easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &finished.owner);
  return finished;
}

}  // namespace jobstream::runner
