#pragma once

#include <boost/smart_ptr/local_shared_ptr.hpp>
#include <deque>
#include <map>
#include <set>

#include "bus/gateway/events.hpp"
#include "codec/base/intrusive.hpp"
#include "codec/base/keyed_table.hpp"
#include "codec/base/pool.hpp"
#include "codec/messages/protocol.hpp"
#include "jobstream/gateway.hpp"

namespace jobstream::bus {

struct LocalWorker;
struct SidecarTasks;
struct Task;

enum class TaskState : std::uint8_t {
  /// It waits for one of its worker's slots.
  queued,
  /// The application has it, and it takes a slot.
  running,
  /// Its lease is running out, which its sidecar counts as a lost attempt. It is released once that is revoked.
  forfeited,
  /// It stays until a sidecar has answered its report.
  reported,
  /// The sidecar has its result, and will say what becomes of it.
  handed_over,
};

/// Why the gateway keeps a result that a sidecar has had.
enum class Keeping : std::uint8_t {
  no,
  /// Its broker has yet to confirm it.
  unconfirmed,
  /// Its broker has no session, and may never come back. So it expires, and gives way to newer results.
  spare,
};

/// The broker that a job came from.
struct Origin {
  std::string broker;
  codec::Term term = codec::no_term;
};

/// The part of a task that most never need: for a concurrency key, for progress, or to be queued with a priority.
struct TaskSteering {
  /// The `progress_due_at` of a value that must go before its task's report.
  static constexpr Instant before_report = Instant::min();

  explicit TaskSteering(Task& owner) : task(owner) {}
  /// Lower for a more urgent task.
  [[nodiscard]] std::int64_t rank() const;

  Task& task;
  std::string concurrency_key;
  /// The latest value as MessagePack, or empty. It stays once it is sent, for the sidecar of a reclaim.
  std::string progress;
  /// When the next value may be sent.
  Instant progress_due_at;
  SetHook by_progress_due;
  SetHook by_urgency;
};

/// A job inside a gateway. The TaskTable owns it, and makes every change to it.
struct Task : TableHook {
  /// No less than an item of a request takes beside its texts.
  static constexpr std::size_t item_framing_bytes = 80;

  /// Once it is handed over, only the sidecar speaks of it.
  [[nodiscard]] codec::KeyView key() const { return {state == TaskState::handed_over ? lease : id}; }
  [[nodiscard]] bool is_given_back() const {
    return state == TaskState::forfeited ||
           (state == TaskState::reported && (report == codec::Op::release || report == codec::Op::decline));
  }
  /// The application has completed or failed it, and that still counts.
  [[nodiscard]] bool has_result() const {
    return !revoked && (report == codec::Op::complete || report == codec::Op::fail);
  }
  [[nodiscard]] std::string_view concurrency_key() const { return rare ? rare->concurrency_key : std::string_view(); }
  [[nodiscard]] std::string_view progress() const { return rare ? rare->progress : std::string_view(); }
  [[nodiscard]] std::size_t kept_bytes() const {
    return sizeof(Task) + job_key.text().size() + report_bytes() +
           (rare ? sizeof(TaskSteering) + rare->concurrency_key.size() + rare->progress.size() : 0);
  }
  [[nodiscard]] std::size_t report_bytes() const {
    return item_framing_bytes + result.size() + (failure ? failure->error.size() + failure->code.size() : 0);
  }

  TaskSteering& steering() {
    if (!rare) rare = std::make_unique<TaskSteering>(*this);
    return *rare;
  }
  void leave_queue() {
    in_queue.unlink();
    if (rare) rare->by_urgency.unlink();
  }

  TaskId id = 0;
  TaskState state = TaskState::queued;
  bool revoked = false;
  bool has_listener = false;
  Keeping keeping = Keeping::no;
  /// What its listener would be told if it ended now.
  Fate fate = Fate::superseded;
  /// Null if the worker had gone when the job arrived. Such a task is released at once.
  LocalWorker* worker = nullptr;

  // These name its run, at any sidecar.
  boost::local_shared_ptr<const Origin> origin;
  Key job_key;
  codec::RunId run = codec::unknown_run;

  codec::Priority priority = 0;
  /// Null until steering() is called.
  std::unique_ptr<TaskSteering> rare;

  /// The sidecar that it is reported to, or null once none needs to hear of it.
  SidecarTasks* sidecar = nullptr;
  /// 0 from a lost session or a move until the reclaim.
  std::uint64_t lease = 0;
  /// When it started. Until then, when it arrived.
  Instant started_at;
  Instant deadline;
  /// Set while an `extend` is yet to be sent.
  Millis extension{};

  /// Set while it is queued.
  std::shared_ptr<JobData> data;
  std::stop_source stop{std::nostopstate};

  // Set once it is reported.
  codec::Op report = codec::Op::release;
  std::string result;
  std::unique_ptr<Failure> failure;
  /// Which of the session's requests with reports has carried it.
  std::uint64_t report_batch = 0;
  /// The last lease that it was reported under and has lost since, or 0.
  std::uint64_t reported_as = 0;
  Instant spare_until;

  ListHook in_sidecar;
  ListHook in_worker;
  /// In its worker's queue, or in one of its sidecar's lists of claims and reports.
  ListHook in_queue;
  ListHook in_spares;
};

inline std::int64_t TaskSteering::rank() const { return -std::int64_t{task.priority}; }

using TaskQueue = LinkedList<Task, &Task::in_queue>;

/// The tasks that belong to one sidecar, and what that sidecar has yet to be told about them.
struct SidecarTasks {
  static constexpr std::array report_ops{codec::Op::complete, codec::Op::fail, codec::Op::release, codec::Op::decline};

  /// A copy of the pointers, so the caller may move or end each task in turn.
  [[nodiscard]] std::vector<Task*> all() {
    std::vector<Task*> tasks;
    for (auto* list : {&unfinished, &kept}) {
      for (Task& task : *list) tasks.push_back(&task);
    }
    return tasks;
  }

  [[nodiscard]] bool is_rechecking(const Task& task) const {
    const auto entry = rechecked.find(task.reported_as);
    return entry != rechecked.end() && entry->second == &task;
  }
  /// Returns whether the task was being rechecked.
  bool end_recheck(const Task& task) { return is_rechecking(task) && rechecked.erase(task.reported_as) > 0; }

  // Each task is in one of these two.
  LinkedList<Task, &Task::in_sidecar> unfinished;
  LinkedList<Task, &Task::in_sidecar> kept;
  /// Owns the kept ones that are handed over, by their lease.
  KeyedTable<Task, PooledDeleter> handed_over;
  /// Kept ones that are being reclaimed within the session that they were reported in, to see whether the sidecar still
  /// has them. They are listed by the lease of that report, since word of them may come at any time.
  std::map<std::uint64_t, Task*> rechecked;
  std::size_t unconfirmed_bytes = 0;

  /// They have no lease, and none has been asked for.
  TaskQueue unclaimed;
  /// In the order of `report_ops`.
  std::array<TaskQueue, report_ops.size()> unsent_reports;
  std::size_t unsent_report_bytes = 0;
  TaskQueue unanswered_reports;
  /// The leases of unanswered reports whose tasks have moved away.
  std::set<std::uint64_t> moved_reports;
  std::deque<TaskId> unsent_extensions;
  /// Each has a lease.
  SortedList<TaskSteering, &TaskSteering::by_progress_due, &TaskSteering::progress_due_at> unsent_progress;
  /// Leases to release, whose tasks have moved away.
  std::deque<std::uint64_t> stray_leases;

  bool takes_declines = false;
  /// The gateway is leaving this sidecar, and starts no more of its jobs.
  bool closing = false;
};

}  // namespace jobstream::bus
