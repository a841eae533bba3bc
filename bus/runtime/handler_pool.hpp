#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "bus/gateway/events.hpp"
#include "bus/runtime/io_loop.hpp"
#include "codec/base/fifo.hpp"
#include "codec/base/units.hpp"
#include "jobstream/gateway.hpp"

namespace jobstream::bus {

/// A worker's context in the callback API.
struct SharedHandler : std::enable_shared_from_this<SharedHandler> {
  explicit SharedHandler(Gateway::Handler function) : call(std::move(function)) {}

  Gateway::Handler call;
};

/// Runs handlers on as few threads as keeps them from waiting. Quick handlers share one thread, which is fastest.
/// When handlers block, threads are added, up to one for each running job, and they end again once they are idle.
/// One idle thread waits as the loop's guest, so that it reads its next jobs itself.
class HandlerPool {
 public:
  /// How long a thread waits for work before it ends. The last one stays.
  static constexpr Millis idle_timeout{2000};

  using Run = std::function<void(Gateway::Handler&, std::shared_ptr<JobData>)>;

  HandlerPool(IoLoop& loop, Run run) : loop_(loop), run_(std::move(run)) {}
  HandlerPool(const HandlerPool&) = delete;
  HandlerPool& operator=(const HandlerPool&) = delete;
  ~HandlerPool() { stop(); }

  /// Empties `tasks`. Their workers' contexts are SharedHandlers.
  void post(std::vector<TaskStarted>& tasks, Instant now);
  /// Destroys a handler on one of the threads, since its destructor may block.
  void retire(WorkerContext handler);
  /// Adds threads if the queue has moved too slowly since the last call. Returns whether to call it again soon, because
  /// a handler that blocks could hold up a task.
  bool supervise(Instant now);
  /// Runs what is queued, and waits for the handlers.
  void stop();

  [[nodiscard]] bool has_queued() const { return has_queued_.load(std::memory_order_relaxed); }

 private:
  struct Thread {
    std::thread handle;
    std::condition_variable woken;
    bool is_idle = false;
  };
  using Threads = std::list<Thread>;

  void work(Threads::iterator self);
  /// Returns false if the thread is to end.
  bool wait_for_work(Threads::iterator self, std::unique_lock<std::mutex>& lock);
  void wait_as_guest(std::unique_lock<std::mutex>& lock);
  void add_threads_if_slow();
  void enlist_thread();

  IoLoop& loop_;
  Run run_;
  std::mutex mutex_;
  Fifo<TaskStarted> queue_;
  std::vector<WorkerContext> retired_;
  std::atomic<bool> has_queued_ = false;
  Threads busy_;
  /// The one that became idle last is woken first, so that a light load lets the others time out.
  Threads idle_;
  /// The busy thread that is the loop's guest, if there is one, and whether it has been enlisted since.
  std::optional<std::thread::id> guest_;
  bool is_guest_enlisted_ = false;
  /// A thread cannot join itself, so each that ends joins the one before it.
  std::thread last_ended_;
  std::condition_variable all_ended_;
  /// The busy threads that have been woken or started, and have not run yet.
  std::size_t waking_count_ = 0;
  std::size_t taken_since_supervision_ = 0;
  Instant supervised_at_;
  bool stopping_ = false;
};

}  // namespace jobstream::bus
