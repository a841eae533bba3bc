#include "bus/runtime/gateway_engine.hpp"

namespace jobstream::bus {
namespace {

using Clock = std::chrono::steady_clock;

/// The task whose handler runs on this thread. If an exception destroys its handle, the failure waits for the
/// exception's text.
struct Handling {
  const Task* task = nullptr;
  bool dropped = false;
};
thread_local Handling handling;

std::unique_ptr<Failure> dropped_failure() {
  return std::make_unique<Failure>(
      Failure{.error = "the handler dropped the job without reporting it", .code = "dropped"});
}

}  // namespace

GatewayEngine::GatewayEngine(Connection connection)
    : loop_(std::move(connection), codec::Role::gateway), pool_([this](const TaskRef& task) { run_handler(task); }) {
  loop_.start([this](Instant now) { return turn(now); });
}

Instant GatewayEngine::turn(Instant now) {
  hand_out_tasks();
  state_.advance(now);
  hand_out_tasks();
  pool_.supervise(now);
  forget_finished_sessions();
  return std::min(state_.next_due(), pool_.has_queued() ? now + HandlerPool::supervision_period : never);
}

void GatewayEngine::hand_out_tasks() {
  pool_.post(state_.started);
  for (const TaskRef& task : state_.stopped) {
    // Stop callbacks are the application's code, and may well report the job.
    if (task->stop) loop_.defer([source = *task->stop] { source.request_stop(); });
  }
  state_.stopped.clear();
}

void GatewayEngine::forget_finished_sessions() {
  auto& sessions = state_.sessions();
  for (auto session = sessions.begin(); session != sessions.end();) {
    if (!session->is_over()) {
      ++session;
      continue;
    }
    if (sessions.size() == 1 && !closing_ && session->last_notice().kind == Notice::Kind::failed)
      failure_ = error_of(*session);
    loop_.forget(*session);
    session = sessions.erase(session);
  }
}

void GatewayEngine::add_sidecar(const Endpoint& endpoint) {
  const auto held = loop_.lock();
  if (closing_) throw Error("closed", "the gateway has been closed");
  for (GatewaySession& session : state_.sessions()) {
    if (session.endpoint() != endpoint.to_string()) continue;
    if (!session.is_winding_down()) return;
    // Two sessions of one name would replace each other. The new one takes over from here.
    session.wind_down(Clock::now());
  }
  failure_.reset();
  loop_.connect(endpoint, [this](Session::Setup setup) -> Session& { return state_.add_session(std::move(setup)); });
}

void GatewayEngine::remove_sidecar(const std::optional<Endpoint>& endpoint, Millis grace) {
  const auto held = loop_.lock();
  closing_ = closing_ || !endpoint;
  for (GatewaySession& session : state_.sessions()) {
    if (!endpoint || session.endpoint() == endpoint->to_string())
      session.wind_down(Clock::now() + std::min(grace, codec::max_lease));
  }
  loop_.wake();
}

void GatewayEngine::wait_until_closed() {
  auto held = loop_.lock();
  loop_.changed().wait(held, [this] { return state_.sessions().empty() && (closing_ || failure_); });
  if (!closing_) throw Error(*failure_);
}

void GatewayEngine::stop() {
  loop_.stop();
  pool_.stop();
  // A handler may hold jobs, which hold this engine.
  std::vector<Gateway::Handler> handlers;
  const auto held = loop_.lock();
  for (const auto& [id, worker] : state_.workers()) handlers.push_back(std::exchange(worker->handler, nullptr));
}

void GatewayEngine::run_handler(const TaskRef& task) {
  std::unique_ptr<Failure> failure;
  handling = {task.get()};
  try {
    task->worker->handler(Job(shared_from_this(), TaskRef(task).detach()));
    if (handling.dropped) failure = dropped_failure();
  } catch (const std::exception& error) {
    failure = std::make_unique<Failure>(Failure{.error = codec::repair_utf8(error.what()), .code = "exception"});
  } catch (...) {
    failure = std::make_unique<Failure>(Failure{.error = "the handler threw", .code = "exception"});
  }
  handling = {};
  if (failure) report(*task, codec::Op::fail, {}, std::move(failure));
}

bool GatewayEngine::report(Task& task, codec::Op op, std::string_view result, std::unique_ptr<Failure> failure) {
  const auto held = loop_.lock();
  // With more handlers about to run, the report waits to share a request with theirs. The I/O thread, which is
  // supervising the pool, sends it if they turn out slow. Only a start from the line needs the time.
  const bool may_wait =
      pool_.has_queued() && task.worker->line.empty() && (task.session == nullptr || !task.session->has_full_batch());
  const Instant now = may_wait ? Instant() : Clock::now();
  if (!state_.report(task, op, result, std::move(failure), now)) return false;
  if (may_wait) return true;
  hand_out_tasks();
  state_.flush(now);
  loop_.wake_if_needed(std::min(state_.next_due(), pool_.has_queued() ? now + HandlerPool::supervision_period : never));
  return true;
}

void GatewayEngine::drop(Task& task) {
  if (handling.task == &task && std::uncaught_exceptions() > 0) {
    handling.dropped = true;
  } else {
    report(task, codec::Op::fail, {}, dropped_failure());
  }
}

void GatewayEngine::extend(Task& task, Millis lease) {
  if (lease < Millis(1) || lease > codec::max_lease) throw std::invalid_argument("lease must be from 1 ms to 365 days");
  const auto held = loop_.lock();
  if (task.session == nullptr || task.stage != Task::Stage::running) return;
  task.session->queue_extension(task, lease, Clock::now());
  loop_.wake();
}

std::stop_token GatewayEngine::stop_token(Task& task) {
  const auto held = loop_.lock();
  if (!task.stop) {
    task.stop.emplace();
    if (task.revoked) task.stop->request_stop();
  }
  return task.stop->get_token();
}

}  // namespace jobstream::bus
