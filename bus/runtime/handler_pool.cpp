#include "bus/runtime/handler_pool.hpp"

namespace jobstream::bus {

namespace {

/// Beside more tasks than these a wake-up is nothing, and it pays to have the I/O thread read the next ones meanwhile.
constexpr std::size_t max_tasks_for_guest = 128;

}  // namespace

void HandlerPool::post(std::vector<TaskStarted>& tasks, Instant now) {
  if (tasks.empty()) return;
  const std::lock_guard lock(mutex_);
  const bool was_empty = queue_.empty();
  for (TaskStarted& task : tasks) queue_.push_back(std::move(task));
  tasks.clear();
  if (!was_empty) return;
  has_queued_ = true;
  taken_since_supervision_ = 0;
  supervised_at_ = now;
  // Any other busy thread is in a handler, which may take hours.
  if (waking_count_ == 0) enlist_thread();
}

void HandlerPool::retire(WorkerContext handler) {
  const std::lock_guard lock(mutex_);
  retired_.push_back(std::move(handler));
  if (waking_count_ == 0) enlist_thread();
}

bool HandlerPool::supervise(Instant now) {
  const std::lock_guard lock(mutex_);
  if (now - supervised_at_ >= IoLoop::soon) {
    supervised_at_ = now;
    add_threads_if_slow();
  }
  return queue_.size() > (retired_.empty() ? waking_count_ : 0);
}

void HandlerPool::add_threads_if_slow() {
  // Below this pace, a handler takes longer than waking a thread does.
  constexpr std::size_t quick_tasks_per_thread = 16;
  const bool keeps_up = std::exchange(taken_since_supervision_, 0) > quick_tasks_per_thread * busy_.size();
  // While a thread is still waking, what is missing is a core, and more threads would not help.
  if (keeps_up || waking_count_ > 0) return;
  for (std::size_t more = std::min(queue_.size(), std::max<std::size_t>(busy_.size(), 1)); more > 0; --more)
    enlist_thread();
}

void HandlerPool::enlist_thread() {
  if (guest_ && !std::exchange(is_guest_enlisted_, true)) {
    ++waking_count_;
    if (*guest_ != std::this_thread::get_id()) loop_.wake_guest();
    return;
  }
  if (!idle_.empty()) {
    busy_.splice(busy_.begin(), idle_, idle_.begin());
    busy_.front().is_idle = false;
    ++waking_count_;
    return busy_.front().woken.notify_one();
  }
  const auto thread = busy_.emplace(busy_.begin());
  try {
    thread->handle = std::thread([this, thread] { work(thread); });
    ++waking_count_;
  } catch (const std::system_error&) {
    // The system has no more threads to give. The queue waits for those we have, and supervise() tries again.
    busy_.erase(thread);
  }
}

void HandlerPool::work(Threads::iterator self) {
  // A handler may still be running after it has reported its worker's last job, so the thread shares it. It does so
  // for a whole series of jobs, because threads that count references to one object slow each other down.
  std::shared_ptr<SharedHandler> handler;
  std::size_t tasks_since_wait = 0;
  std::unique_lock lock(mutex_);
  --waking_count_;
  while (true) {
    if (!retired_.empty() || (queue_.empty() && handler)) {
      std::vector<WorkerContext> retired = std::exchange(retired_, {});
      lock.unlock();
      handler.reset();
      retired.clear();
    } else if (!queue_.empty()) {
      TaskStarted task = queue_.take_front();
      ++taken_since_supervision_;
      ++tasks_since_wait;
      if (queue_.empty()) has_queued_ = false;
      lock.unlock();
      if (handler.get() != task.worker) handler = static_cast<SharedHandler*>(task.worker)->shared_from_this();
      run_(handler->call, std::move(task.data));
    } else if (std::exchange(tasks_since_wait, 0) <= max_tasks_for_guest && !guest_ && !stopping_) {
      wait_as_guest(lock);
      continue;
    } else if (wait_for_work(self, lock)) {
      continue;
    } else {
      break;
    }
    lock.lock();
  }
  std::thread previous = std::exchange(last_ended_, std::move(self->handle));
  (self->is_idle ? idle_ : busy_).erase(self);
  all_ended_.notify_all();
  lock.unlock();
  if (previous.joinable()) previous.join();
}

void HandlerPool::wait_as_guest(std::unique_lock<std::mutex>& lock) {
  guest_ = std::this_thread::get_id();
  lock.unlock();
  loop_.take_turn_as_guest();
  lock.lock();
  guest_.reset();
  if (std::exchange(is_guest_enlisted_, false)) --waking_count_;
}

bool HandlerPool::wait_for_work(Threads::iterator self, std::unique_lock<std::mutex>& lock) {
  self->is_idle = true;
  idle_.splice(idle_.begin(), busy_, self);
  const auto is_wanted = [&] { return !self->is_idle || stopping_; };
  while (!self->woken.wait_for(lock, idle_timeout, is_wanted)) {
    if (busy_.size() + idle_.size() > 1) return false;
  }
  if (self->is_idle) return false;
  --waking_count_;
  return true;
}

void HandlerPool::stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  loop_.wake_guest();
  for (Thread& thread : idle_) thread.woken.notify_one();
  all_ended_.wait(lock, [this] { return busy_.empty() && idle_.empty(); });
  std::thread last = std::move(last_ended_);
  // Something is left only if the system had no thread to give. It is destroyed once the lock is free.
  const std::vector<WorkerContext> retired = std::exchange(retired_, {});
  lock.unlock();
  if (last.joinable()) last.join();
}

}  // namespace jobstream::bus
