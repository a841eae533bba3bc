// A child of fork() has copies of the clients but none of their threads, so it can neither use nor destroy them.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <stdexcept>

namespace jobstream::bus {

class ForkError : public std::logic_error {
 public:
  ForkError() : std::logic_error("a client cannot be used in a child of the process that made it") {}
};

/// The process in which an object was made. Unlike getpid(), asking costs no system call.
class HomeProcess {
 public:
  HomeProcess() {
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });
    depth_ = fork_depth;
  }

  [[nodiscard]] bool is_current() const { return depth_ == fork_depth.load(std::memory_order_relaxed); }

 private:
  static inline std::atomic<std::uint32_t> fork_depth = 0;
  std::uint32_t depth_;
};

/// As std::make_shared, except that a forked child never destroys the object.
template <class T, class... Arguments>
std::shared_ptr<T> make_shared_at_home(Arguments&&... arguments) {
  const auto destroy = [home = HomeProcess()](T* object) {
    if (home.is_current()) delete object;
  };
  return std::shared_ptr<T>(new T(std::forward<Arguments>(arguments)...), destroy);
}

}  // namespace jobstream::bus
