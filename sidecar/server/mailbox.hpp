#pragma once

#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <vector>

#include "bus/zmq/descriptor.hpp"

namespace jobstream::server {

/// How other threads get work done on the event loop, which alone may touch the core.
class Mailbox {
 public:
  void post(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    work_.push_back(std::move(work));
    wakeup_.signal();
  }

  /// The result of `question`, or nothing if the loop has not run it in time.
  template <class Question>
  std::optional<std::invoke_result_t<Question>> ask(Question question, std::chrono::milliseconds timeout) {
    const auto task = std::make_shared<std::packaged_task<std::invoke_result_t<Question>()>>(std::move(question));
    auto answer = task->get_future();
    post([asked = std::weak_ptr(task)] {
      if (const auto still_wanted = asked.lock()) (*still_wanted)();
    });
    if (answer.wait_for(timeout) != std::future_status::ready) return std::nullopt;
    return answer.get();
  }

  /// Readable when run_posted() has something to do.
  [[nodiscard]] int fd() const { return wakeup_.fd(); }

  void run_posted() {
    std::unique_lock lock(mutex_);
    wakeup_.clear();
    const auto posted = std::exchange(work_, {});
    lock.unlock();
    for (const auto& work : posted) work();
  }

 private:
  std::mutex mutex_;
  std::vector<std::function<void()>> work_;
  bus::Wakeup wakeup_;
};

}  // namespace jobstream::server
