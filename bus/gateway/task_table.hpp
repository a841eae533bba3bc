#pragma once

#include "bus/gateway/input_copier.hpp"
#include "bus/gateway/workers.hpp"
#include "codec/messages/push.hpp"

namespace jobstream::bus {

/// How the application ends a task. `result` is MessagePack, or empty.
struct TaskReport {
  codec::Op op = codec::Op::release;
  std::string_view result{};
  std::unique_ptr<Failure> failure{};
  /// For a release: it counts as a lost attempt.
  bool forfeited = false;
};

/// Owns every task, and makes each transition. A task lasts while the application runs it, a sidecar needs to hear of
/// it, or its result may be needed again, so it outlives sessions. Effects come out as events, and in each sidecar's
/// SidecarTasks.
///
/// task_table.cpp takes a task up to its report, and kept_results.cpp from the sidecar's answer on.
class TaskTable {
 public:
  /// The least time between two progress values of a running task.
  static constexpr Millis progress_period{100};

  explicit TaskTable(Workers& workers) : workers_(workers) {}

  /// Null if it has ended, or is handed over.
  [[nodiscard]] Task* find(TaskId id) const { return tasks_.find({id}); }

  /// Leaves out those that are handed over.
  [[nodiscard]] std::size_t size() const { return tasks_.size(); }
  /// For the owner to take.
  [[nodiscard]] std::vector<GatewayEvent>& events() { return events_; }
  void notify(Notice notice) { events_.emplace_back(std::make_unique<Notice>(std::move(notice))); }

  [[nodiscard]] std::size_t kept_bytes() const { return kept_bytes_; }
  [[nodiscard]] std::size_t result_memory_bytes() const { return result_memory_bytes_; }
  void set_result_memory(std::size_t limit_bytes) { result_memory_bytes_ = limit_bytes; }
  /// Whether a paused worker's queued tasks go back to their sidecars.
  void set_declines(bool declines) { declines_ = declines; }

  // What the application does.

  /// For a running task. `now` is used only if a queued task can take its slot.
  void report(Task& task, TaskReport report, Instant now);
  static void extend(Task& task, Millis lease, Instant now);
  /// For a running task. Returns false if the value only replaces one that was yet to be sent, or must await a reclaim.
  static bool set_progress(Task& task, std::string_view value);
  /// A TaskSettled event will follow the running task's report.
  static void listen_for_fate(Task& task) { task.has_listener = true; }
  static void set_stop_source(Task& task, std::stop_source stop) { task.stop = std::move(stop); }
  /// Starts or gives back the worker's queued tasks, as its capacity or its removal demands.
  void on_worker_changed(LocalWorker& worker, Instant now);

  // What a sidecar does.

  /// The jobs of a deposed leader are given back.
  void on_pushed(SidecarTasks& sidecar, const codec::PushGroup& group, std::span<const codec::PushedJob> jobs,
                 bool is_deposed, Instant now);
  void on_revoked(Task& task);
  /// Its tasks have no lease until they are reclaimed.
  void on_session_lost(SidecarTasks& sidecar);
  /// Returns how long a lease to ask for. If the task's time is up, it is abandoned instead.
  std::optional<Millis> prepare_reclaim(Task& task, Instant now);
  void on_reclaimed(Task& task, std::uint64_t lease, Instant now);
  void on_reclaim_refused(Task& task, Instant now);
  static Millis take_extension(Task& task) { return std::exchange(task.extension, Millis(0)); }
  static void on_progress_sent(Task& task, Instant now);
  /// The task's unsent progress, if it has any, waits no longer than the sidecar's next reports.
  static void hurry_progress(Task& task);
  static void on_report_sent(Task& task, std::uint64_t batch);
  void on_reports_answered(SidecarTasks& sidecar, std::uint64_t batch, const codec::Reported& reported, Instant now);
  /// Returns the leases under which no result is handed over.
  codec::LeasesByState on_result_states(SidecarTasks& sidecar, const codec::LeasesByState& results, Instant now);
  /// Replaces an unsent report.
  static void fail_instead(Task& task, Failure failure);
  /// Gives back the sidecar's queued tasks, and any that it pushes later.
  static void close(SidecarTasks& sidecar);

  // What the cluster does.

  /// Gives back a queued task.
  static void decline(Task& task);
  /// Lets go of the task's lease, for `sidecar` to reclaim it. That may be the one that has it.
  void move(Task& task, SidecarTasks& sidecar);
  static void set_origin(Task& task, boost::local_shared_ptr<const Origin> origin) { task.origin = std::move(origin); }
  /// These two are for a kept result.
  void recheck(Task& task);
  void make_spare(Task& task, Instant now);
  /// Stops the task's work, and tells no sidecar of it any more.
  void abandon(Task& task);
  /// These three are for a sidecar without a session.
  void abandon_unstarted(SidecarTasks& sidecar);
  void abandon_unfinished(SidecarTasks& sidecar);
  void drop_results(SidecarTasks& sidecar);

  /// Extends leases, pauses workers and drops spare results, as they are due.
  void on_timer(Instant now);
  [[nodiscard]] Instant next_due() const {
    return std::min(workers_.next_due(), spares_.empty() ? never : spares_.front().spare_until);
  }

 private:
  /// Starts, queues or gives back a task that has just got its lease.
  void admit(Task& task, Instant now);
  void start(Task& task, Instant now);
  void start_queued(LocalWorker& worker, Instant now);
  void extend_leases(LocalWorker& worker, Instant now);
  static void queue_report(Task& task);
  static void let_lease_run_out(Task& task, Instant now);
  static void take_back_progress(Task& task);
  void take_lease(Task& task);
  /// Tasks mostly end in the order of their IDs.
  void prefetch_after(const Task& task) const { prefetch(tasks_.first_in_bucket({task.id + prefetch_distance})); }
  void detach(Task& task);
  void erase_if_done(Task& task);
  void erase_if_unused(LocalWorker& worker);

  void hand_over(Task& task, Keeping keeping, Instant now);
  /// Moves the task to the lists that suit `keeping`, and counts its bytes there.
  void set_keeping(Task& task, Keeping keeping);
  void on_result_state(Task& task, codec::ResultState state, Instant now);
  void drop_result(Task& task);

  Workers& workers_;
  Pool pool_;
  InputCopier inputs_;
  KeyedTable<Task, PooledDeleter> tasks_;
  /// Oldest first.
  LinkedList<Task, &Task::in_spares> spares_;
  std::size_t kept_bytes_ = 0;
  std::size_t result_memory_bytes_ = Gateway::default_result_memory_bytes;
  std::vector<GatewayEvent> events_;
  /// Jobs in a row mostly have one broker, and share this.
  boost::local_shared_ptr<const Origin> recent_origin_;
  TaskId last_id_ = 0;
  bool declines_ = false;
};

}  // namespace jobstream::bus
