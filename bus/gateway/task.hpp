#pragma once

#include <boost/smart_ptr/local_shared_ptr.hpp>
#include <deque>

#include "bus/gateway/events.hpp"
#include "codec/base/intrusive.hpp"
#include "codec/base/keyed_table.hpp"
#include "codec/messages/protocol.hpp"
#include "jobstream/gateway.hpp"

namespace jobstream::bus {

struct LocalWorker;
struct SidecarTasks;

enum class TaskState : std::uint8_t {
  /// It waits for one of its worker's slots.
  queued,
  /// The application has it, and it takes a slot.
  running,
  /// It stays until a sidecar has answered its report.
  reported,
};

/// A job inside a gateway. The TaskTable owns it, and makes every change to it.
struct Task : TableHook {
  /// No less than an item of a request takes beside its texts.
  static constexpr std::size_t item_framing_bytes = 80;

  [[nodiscard]] codec::KeyView key() const { return {id}; }
  [[nodiscard]] std::size_t report_bytes() const {
    return item_framing_bytes + result.size() + (failure ? failure->error.size() + failure->code.size() : 0);
  }

  TaskId id = 0;
  TaskState state = TaskState::queued;
  bool revoked = false;
  bool has_listener = false;
  /// Null if the worker had gone when the job arrived. Such a task is released at once.
  LocalWorker* worker = nullptr;

  // These name its run, at any sidecar.
  boost::local_shared_ptr<const std::string> broker;
  Key job_key;
  codec::RunId run = codec::unknown_run;

  /// The sidecar that it is reported to, or null once none needs to hear of it.
  SidecarTasks* sidecar = nullptr;
  /// 0 between a lost session and the reclaim.
  std::uint64_t lease = 0;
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

  ListHook in_sidecar;
  ListHook in_worker;
  /// In its worker's queue, or in one of its sidecar's lists of reports.
  ListHook in_queue;
};

using TaskQueue = LinkedList<Task, &Task::in_queue>;

/// The tasks whose lease is at one sidecar, and what that sidecar has yet to be told about them.
struct SidecarTasks {
  static constexpr std::array report_ops{codec::Op::complete, codec::Op::fail, codec::Op::release};

  LinkedList<Task, &Task::in_sidecar> all;
  /// In the order of `report_ops`.
  std::array<TaskQueue, report_ops.size()> unsent_reports;
  std::size_t unsent_report_bytes = 0;
  TaskQueue unanswered_reports;
  std::deque<TaskId> unsent_extensions;
  /// The gateway is leaving this sidecar, and starts no more of its jobs.
  bool closing = false;
};

}  // namespace jobstream::bus
