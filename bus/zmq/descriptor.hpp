#pragma once

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <span>
#include <system_error>
#include <utility>

namespace jobstream::bus {

/// Owns a file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { reset(); }

  /// For the result of a system call that is not expected to fail.
  static Descriptor checked(int fd, const char* call) {
    if (fd < 0) throw std::system_error(errno, std::generic_category(), call);
    return Descriptor(fd);
  }

  [[nodiscard]] int get() const { return fd_; }
  [[nodiscard]] int release() { return std::exchange(fd_, -1); }
  void reset() {
    if (fd_ >= 0) close(std::exchange(fd_, -1));
  }

 private:
  int fd_;
};

/// Lets any thread end another's poll.
class Wakeup {
 public:
  void signal() const { eventfd_write(fd(), 1); }
  void clear() const {
    eventfd_t count = 0;
    eventfd_read(fd(), &count);
  }
  [[nodiscard]] int fd() const { return event_.get(); }

 private:
  Descriptor event_ = Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
};

/// The soft limit on open files.
inline int descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

inline pollfd readable(int fd) { return {fd, POLLIN, 0}; }

/// An interrupted wait counts as over.
inline void poll_for(std::span<pollfd> fds, std::chrono::nanoseconds timeout) {
  const auto nanoseconds = std::max(timeout, std::chrono::nanoseconds(0)).count();
  const timespec limit{nanoseconds / std::nano::den, nanoseconds % std::nano::den};
  ppoll(fds.data(), fds.size(), &limit, nullptr);
}

}  // namespace jobstream::bus
