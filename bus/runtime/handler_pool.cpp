#include "bus/runtime/handler_pool.hpp"

namespace jobstream::bus {

void HandlerPool::post(std::vector<TaskRef>& tasks) {
  if (tasks.empty()) return;
  const std::lock_guard held(mutex_);
  const bool was_empty = queue_.empty();
  for (TaskRef& task : tasks) queue_.push_back(std::move(task));
  tasks.clear();
  if (!was_empty) return;
  has_queued_ = true;
  taken_since_supervision_ = 0;
  supervised_at_ = std::chrono::steady_clock::now();
  // Any thread that is awake is in a handler, which may take hours.
  if (waking_threads_ + starting_threads_ == 0) enlist_thread();
}

void HandlerPool::supervise(Instant now) {
  if (!has_queued()) return;
  const std::lock_guard held(mutex_);
  if (now - supervised_at_ < supervision_period) return;
  supervised_at_ = now;
  // Below this pace a handler costs more than a thread's wake-up. A thread that is still waking is short of CPU, not of
  // help.
  constexpr std::size_t quick_tasks_per_thread = 16;
  const std::size_t busy_threads = threads_.size() - idle_threads_;
  if (std::exchange(taken_since_supervision_, 0) > quick_tasks_per_thread * busy_threads ||
      waking_threads_ + starting_threads_ > 0)
    return;
  for (std::size_t more = std::min(queue_.size(), std::max<std::size_t>(busy_threads, 1)); more > 0; --more)
    enlist_thread();
}

void HandlerPool::enlist_thread() {
  if (idle_threads_ > 0) {
    --idle_threads_;
    ++waking_threads_;
    return wanted_.notify_one();
  }
  try {
    threads_.emplace_back([this] { work(); });
    ++starting_threads_;
  } catch (const std::system_error&) {
    // The system has no more threads to give. The queue waits for those we have, and supervise() tries again.
    return;
  }
}

void HandlerPool::work() {
  std::unique_lock held(mutex_);
  --starting_threads_;
  while (!queue_.empty() || !stopping_) {
    if (queue_.empty()) {
      ++idle_threads_;
      wanted_.wait(held, [this] { return waking_threads_ > 0 || stopping_; });
      --(waking_threads_ > 0 ? waking_threads_ : idle_threads_);
      continue;
    }
    prefetch_queued(queue_);
    TaskRef task = queue_.take_front();
    ++taken_since_supervision_;
    if (queue_.empty()) has_queued_ = false;
    held.unlock();
    run_(task);
    task.reset();
    held.lock();
  }
}

void HandlerPool::stop() {
  std::unique_lock held(mutex_);
  stopping_ = true;
  wanted_.notify_all();
  while (!threads_.empty()) {
    std::thread thread = std::move(threads_.back());
    threads_.pop_back();
    held.unlock();
    thread.join();
    held.lock();
  }
}

}  // namespace jobstream::bus
