// What a gateway tells the application.
#pragma once

#include <memory>
#include <stop_token>
#include <variant>

#include "jobstream/connection.hpp"
#include "jobstream/gateway.hpp"

namespace jobstream::bus {

/// Never repeated within a gateway.
using TaskId = std::uint64_t;
/// What the application attaches to a worker, such as its handler. The gateway only hands it back, so its destructor
/// never runs in here.
using WorkerContext = std::shared_ptr<void>;

/// A job's input. The application owns it once the task starts, and so reads it without a lock.
struct JobData {
  TaskId task = 0;
  Key key;
  std::uint32_t attempt = 0;
  std::int32_t priority = 0;
  /// The views point into the allocation that the JobData is in.
  std::string_view job_type;
  std::string_view tenant;
  std::string_view broker;
  std::string_view headers;
  std::string_view variables;
  /// Empty if there is none.
  std::string_view checkpoint;
  /// Made when the application first asks for a token, since that costs an allocation.
  std::stop_source stop{std::nostopstate};
};

/// The task takes a slot until the application reports it.
struct TaskStarted {
  std::shared_ptr<JobData> data;
  /// The worker's context, which lives at least until then.
  void* worker = nullptr;
};

/// A running task is to stop. It must be reported all the same.
struct TaskRevoked {
  TaskId task = 0;
  /// Whoever takes the event requests the stop, because that runs the application's callbacks.
  std::stop_source stop;
};

/// What became of a reported task's result, if the application has asked.
struct TaskSettled {
  TaskId task = 0;
  Fate fate = Fate::unknown;
};

/// A removed worker's last task has ended.
struct WorkerGone {
  WorkerContext worker;
};

/// The gateway has no sidecar left, because it has closed or given up.
struct GatewayEnded {
  /// Null if it has closed.
  std::unique_ptr<Error> failure;
};

using GatewayEvent =
    std::variant<TaskStarted, TaskRevoked, TaskSettled, WorkerGone, std::unique_ptr<Notice>, GatewayEnded>;

}  // namespace jobstream::bus
