#pragma once

#include "bus/gateway/input_copier.hpp"
#include "bus/gateway/workers.hpp"
#include "codec/base/pool.hpp"
#include "codec/messages/push.hpp"

namespace jobstream::bus {

/// How the application ends a task. `result` is MessagePack, or empty.
struct TaskReport {
  codec::Op op = codec::Op::release;
  std::string_view result{};
  std::unique_ptr<Failure> failure{};
};

/// Owns every task by its ID, and makes each transition. A task lasts while the application runs it or a sidecar needs
/// to hear of it, so it outlives sessions. Effects come out as events, and in each sidecar's SidecarTasks.
class TaskTable {
 public:
  explicit TaskTable(Workers& workers) : workers_(workers) {}

  [[nodiscard]] Task* find(TaskId id) const { return tasks_.find({id}); }

  [[nodiscard]] std::size_t size() const { return tasks_.size(); }
  /// For the owner to take.
  [[nodiscard]] std::vector<GatewayEvent>& events() { return events_; }

  // What the application does.

  /// For a running task. `now` is used only if a queued task can take its slot.
  void report(Task& task, TaskReport report, Instant now);
  static void extend(Task& task, Millis lease, Instant now);
  /// A TaskSettled event will follow the running task's report.
  static void listen_for_fate(Task& task) { task.has_listener = true; }
  static void set_stop_source(Task& task, std::stop_source stop) { task.stop = std::move(stop); }
  /// Starts or releases the worker's queued tasks, as its capacity or its removal demands.
  void on_worker_changed(LocalWorker& worker, Instant now);

  // What a sidecar does.

  void on_pushed(SidecarTasks& sidecar, const codec::PushGroup& group, std::span<const codec::PushedJob> jobs,
                 Instant now);
  void on_revoked(Task& task);
  /// Its tasks have no lease until they are reclaimed.
  void on_session_lost(SidecarTasks& sidecar);
  /// Returns how long a lease to ask for. If the task's time is up, it is abandoned instead.
  std::optional<Millis> prepare_reclaim(Task& task, Instant now);
  void on_reclaimed(Task& task, std::uint64_t lease, Instant now);
  static Millis take_extension(Task& task) { return std::exchange(task.extension, Millis(0)); }
  static void on_report_sent(Task& task, std::uint64_t batch);
  void on_reports_answered(SidecarTasks& sidecar, std::uint64_t batch);
  /// Replaces an unsent report.
  static void fail_instead(Task& task, Failure failure);
  /// Releases the sidecar's queued tasks, and any that it pushes later.
  void close(SidecarTasks& sidecar);
  /// Stops the task's work, and tells no sidecar of it any more.
  void abandon(Task& task);
  void abandon_all(SidecarTasks& sidecar);

  /// Extends the leases that are due.
  void on_timer(Instant now);

 private:
  /// Starts, queues or releases a task that has just got its lease.
  void admit(Task& task, Instant now);
  void start(Task& task, Instant now);
  void start_queued(LocalWorker& worker, Instant now);
  static void release_unstarted(Task& task);
  static void queue_report(Task& task);
  /// Tasks mostly end in the order of their IDs.
  void prefetch_after(const Task& task) const { prefetch(tasks_.first_in_bucket({task.id + prefetch_distance})); }
  void detach(Task& task);
  void erase_if_done(Task& task);

  Workers& workers_;
  Pool pool_;
  InputCopier inputs_;
  KeyedTable<Task, PooledDeleter> tasks_;
  std::vector<GatewayEvent> events_;
  /// Jobs in a row mostly have one broker, and share this copy of its name.
  boost::local_shared_ptr<const std::string> recent_broker_;
  TaskId last_id_ = 0;
};

}  // namespace jobstream::bus
