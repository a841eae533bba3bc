#include "bus/runtime/gateway_callbacks.hpp"

#include "bus/runtime/notice_printer.hpp"

namespace jobstream::bus {
namespace {

/// The task whose handler runs on this thread. If an exception destroys its Job, the failure waits for the exception's
/// text.
struct Handling {
  const GatewayCallbacks* gateway = nullptr;
  TaskId task = 0;
  bool dropped = false;
};
thread_local Handling handling;

TaskReport failure(std::string error, std::string code) {
  return {.op = codec::Op::fail, .failure = std::make_unique<Failure>(Failure{std::move(error), std::move(code)})};
}

TaskReport dropped_failure() { return failure("the handler dropped the job without reporting it", "dropped"); }

}  // namespace

GatewayCallbacks::GatewayCallbacks(Connection connection)
    : on_notice_(take_notice_callback(connection)),
      engine_(std::move(connection)),
      pool_(engine_.loop(),
            [this](Gateway::Handler& handler, std::shared_ptr<JobData> job) { run_handler(handler, std::move(job)); }) {
  engine_.start({[this] { return consume_events(); }, [this] { return pool_.has_queued(); }});
}

bool GatewayCallbacks::consume_events() {
  engine_.events().poll(events_);
  for (GatewayEvent& event : events_) {
    if (auto* started = std::get_if<TaskStarted>(&event)) {
      started_.push_back(std::move(*started));
    } else if (auto* revoked = std::get_if<TaskRevoked>(&event)) {
      revoked->stop.request_stop();
    } else if (auto* settled = std::get_if<TaskSettled>(&event)) {
      fates_.settle(*settled);
    } else if (auto* gone = std::get_if<WorkerGone>(&event)) {
      pool_.retire(std::move(gone->worker));
    } else if (auto* notice = std::get_if<std::unique_ptr<Notice>>(&event)) {
      on_notice_(**notice);
    }
  }
  events_.clear();
  if (started_.empty() && !pool_.has_queued()) return false;
  const Instant now = std::chrono::steady_clock::now();
  pool_.post(started_, now);
  return pool_.supervise(now);
}

void GatewayCallbacks::stop() {
  engine_.stop();
  // Before the pool stops, since a handler may be waiting for a fate.
  fates_.close();
  pool_.stop();
  // A handler may own jobs, which own this object. Destroying one can remove another worker, so this repeats.
  do {
    events_.clear();
    engine_.take_all_contexts();
    engine_.events().poll(events_);
  } while (!events_.empty());
}

void GatewayCallbacks::run_handler(Gateway::Handler& handler, std::shared_ptr<JobData> job) {
  const TaskId id = job->task;
  std::optional<TaskReport> report;
  handling = {this, id};
  try {
    handler(Job(shared_from_this(), std::move(job)));
    if (handling.dropped) report = dropped_failure();
  } catch (const std::exception& error) {
    report = failure(codec::repair_utf8(error.what()), "exception");
  } catch (...) {
    report = failure("the handler threw", "exception");
  }
  handling = {};
  if (report) engine_.report(id, std::move(*report));
}

std::future<Fate> GatewayCallbacks::fate(TaskId id) {
  std::future<Fate> future;
  if (!engine_.listen_for_fate(id, [&] { future = fates_.add(id); }))
    throw std::logic_error("fate() must be called before the job is reported");
  return future;
}

void GatewayCallbacks::drop(TaskId id) {
  if (handling.gateway == this && handling.task == id && std::uncaught_exceptions() > 0) {
    handling.dropped = true;
  } else {
    engine_.report(id, dropped_failure());
  }
}

}  // namespace jobstream::bus
