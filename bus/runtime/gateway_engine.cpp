#include "bus/runtime/gateway_engine.hpp"

namespace jobstream::bus {
namespace {

using Clock = std::chrono::steady_clock;

}  // namespace

void GatewayEngine::start(Consumer consumer) {
  has_backlog_ = std::move(consumer.has_backlog);
  loop_.start([this](Instant now) { return turn(now); }, std::move(consumer.after_turn));
}

Instant GatewayEngine::turn(Instant now) {
  state_.advance(now);
  erase_finished_links();
  publish_events();
  return std::min(state_.next_due(), has_backlog() ? now + report_delay : never);
}

bool GatewayEngine::publish_events() {
  std::vector<GatewayEvent>& events = state_.tasks().events();
  // A notice goes first, so that the application hears of a session before it gets the session's jobs.
  auto place = events.begin();
  for (Notice& notice : loop_.take_notices())
    place = std::next(events.emplace(place, std::make_unique<Notice>(std::move(notice))));
  if (events.empty()) return false;
  events_.push(events);
  return true;
}

void GatewayEngine::erase_finished_links() {
  auto& links = state_.links();
  for (auto next = links.begin(); next != links.end();) {
    const SidecarLink& link = *next++;
    if (!link.is_over()) continue;
    if (links.size() == 1 && !closing_ && link.last_notice().kind == Notice::Kind::failed) failure_ = error_of(link);
    loop_.forget(link);
    state_.erase_link(link);
  }
}

void GatewayEngine::add_sidecar(const Endpoint& endpoint) {
  const auto lock = loop_.lock();
  if (closing_) throw Error("closed", "the gateway has been closed");
  for (SidecarLink& link : state_.links()) {
    if (link.endpoint() != endpoint.to_string()) continue;
    if (!link.is_closing()) return;
    // Two sessions of one name would replace each other. The new one takes over from here.
    link.close(Clock::now());
  }
  failure_.reset();
  loop_.connect(endpoint, [this](Session::Setup setup) -> Session& { return state_.add_link(std::move(setup)); });
}

void GatewayEngine::remove_sidecar(const std::optional<Endpoint>& endpoint, Millis grace) {
  const auto lock = loop_.lock();
  closing_ = closing_ || !endpoint;
  for (SidecarLink& link : state_.links()) {
    if (!endpoint || link.endpoint() == endpoint->to_string())
      link.close(Clock::now() + std::min(grace, codec::max_lease));
  }
  loop_.wake();
}

void GatewayEngine::wait_until_closed() {
  auto lock = loop_.lock();
  loop_.changed().wait(lock, [this] { return state_.links().empty() && (closing_ || failure_); });
  if (!closing_) throw Error(*failure_);
}

std::string GatewayEngine::add_worker(Worker worker, const WorkerContext& context) {
  const auto lock = loop_.lock();
  loop_.wake();
  return state_.add_worker(std::move(worker), context);
}

void GatewayEngine::set_capacity(std::string_view worker_id, std::uint32_t capacity) {
  const auto lock = loop_.lock();
  loop_.wake();
  state_.set_capacity(worker_id, capacity, Clock::now());
}

void GatewayEngine::set_result_memory(std::size_t limit_bytes) {
  if (limit_bytes == 0) throw std::invalid_argument("the result memory must be at least 1 byte");
  const auto lock = loop_.lock();
  loop_.wake();
  state_.set_result_memory(limit_bytes);
}

WorkerContext GatewayEngine::remove_worker(std::string_view worker_id) {
  const auto lock = loop_.lock();
  loop_.wake();
  return state_.remove_worker(worker_id, Clock::now());
}

std::vector<WorkerContext> GatewayEngine::take_all_contexts() {
  const auto lock = loop_.lock();
  return state_.workers().take_all_contexts();
}

bool GatewayEngine::report(TaskId id, TaskReport report) {
  const auto lock = loop_.lock();
  Task* task = state_.find_running(id);
  if (task == nullptr) return false;
  // With more handlers about to run, the report waits to share a request with theirs. The I/O thread sends it if they
  // turn out slow. The clock is read only if a queued task may start now, or a request go out.
  const bool may_wait = has_backlog() && task->worker->queue.empty() &&
                        (task->sidecar == nullptr || task->sidecar->unsent_report_bytes < codec::batch_bytes);
  const Instant now = may_wait ? Instant() : Clock::now();
  state_.tasks().report(*task, std::move(report), now);
  if (may_wait) return true;
  state_.flush(now);
  loop_.wake_if_needed(publish_events() ? Instant() : state_.next_due());
  return true;
}

void GatewayEngine::extend(TaskId id, Millis lease) {
  if (lease < Millis(1) || lease > codec::max_lease) throw std::invalid_argument("lease must be from 1 ms to 365 days");
  const auto lock = loop_.lock();
  Task* task = state_.find_running(id);
  if (task == nullptr) return;
  TaskTable::extend(*task, lease, Clock::now());
  loop_.wake();
}

bool GatewayEngine::listen_for_fate(TaskId id, const std::function<void()>& prepare) {
  const auto lock = loop_.lock();
  Task* task = state_.find_running(id);
  if (task == nullptr) return false;
  prepare();
  TaskTable::listen_for_fate(*task);
  return true;
}

std::stop_token GatewayEngine::stop_token(JobData& job) {
  const auto lock = loop_.lock();
  if (!job.stop.stop_possible()) {
    job.stop = std::stop_source();
    Task* task = state_.tasks().find(job.task);
    if (task != nullptr) TaskTable::set_stop_source(*task, job.stop);
    // No one has the token yet, so this runs no callback.
    if (task != nullptr && task->revoked) job.stop.request_stop();
  }
  return job.stop.get_token();
}

}  // namespace jobstream::bus
