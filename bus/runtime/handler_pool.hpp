#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "bus/gateway/task.hpp"
#include "codec/base/fifo.hpp"

namespace jobstream::bus {

/// Runs handlers on as few threads as keeps them from waiting. Quick handlers share one thread, which is fastest;
/// when handlers block, threads are added, up to one for each running job.
class HandlerPool {
 public:
  /// How often supervise() is to be called while has_queued().
  static constexpr Millis supervision_period{1};

  explicit HandlerPool(std::function<void(const TaskRef&)> run) : run_(std::move(run)) {}
  HandlerPool(const HandlerPool&) = delete;
  HandlerPool& operator=(const HandlerPool&) = delete;
  ~HandlerPool() { stop(); }

  /// Empties `tasks`.
  void post(std::vector<TaskRef>& tasks);
  /// Adds threads if the queue has moved too slowly since the last call.
  void supervise(Instant now);
  /// Runs what is queued, and waits for the handlers.
  void stop();

  [[nodiscard]] bool has_queued() const { return has_queued_.load(std::memory_order_relaxed); }

 private:
  void work();
  void enlist_thread();

  std::function<void(const TaskRef&)> run_;
  std::mutex mutex_;
  std::condition_variable wanted_;
  Fifo<TaskRef> queue_;
  std::atomic<bool> has_queued_ = false;
  std::vector<std::thread> threads_;
  /// Those asleep and not yet told to wake, and those told to wake that have not.
  std::size_t idle_threads_ = 0;
  std::size_t waking_threads_ = 0;
  std::size_t starting_threads_ = 0;
  std::size_t taken_since_supervision_ = 0;
  Instant supervised_at_;
  bool stopping_ = false;
};

}  // namespace jobstream::bus
