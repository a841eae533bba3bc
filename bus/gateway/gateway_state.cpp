#include "bus/gateway/gateway_state.hpp"

namespace jobstream::bus {
namespace {

using Stage = Task::Stage;

constexpr std::size_t max_spare_task_bytes = 2 * kibibyte;
/// Long enough that workers with short jobs never pay for a pause.
constexpr Millis saturation_delay(20);

void require(bool holds, const char* rule) {
  if (!holds) throw std::invalid_argument(rule);
}

void check_capacity(std::uint32_t capacity) { require(capacity <= codec::max_slots, "capacity must be 65536 at most"); }

void check(const Worker& worker) {
  const Properties& properties = worker.properties;
  codec::require_label("job_type", worker.job_type);
  codec::require_label("the worker's id", worker.id);
  for (const std::string& tenant : properties.tenants) codec::require_label("a tenant", tenant);
  for (const std::string& name : properties.fetch_variables) codec::require_label("a fetched variable's name", name);
  check_capacity(worker.capacity);
  require(properties.lease >= Millis(1) && properties.lease <= codec::max_lease, "lease must be from 1 ms to 365 days");
  require(properties.reclaim >= Millis(0) && properties.reclaim <= codec::max_reclaim,
          "reclaim must be from 0 to an hour");
  require(properties.tenants.size() <= codec::max_tenants, "a worker has 256 tenants at most");
  require(properties.fetch_variables.size() <= codec::max_fetched_variables, "a worker fetches 1024 variables at most");
  require(properties.worker_name.size() <= codec::max_worker_name_bytes && codec::is_utf8(properties.worker_name),
          "worker_name must be 1024 bytes of UTF-8 at most");
}

/// A third, so that an extension can be late once.
Millis extension_period(const LocalWorker& worker) {
  return std::max(worker.registration.properties.lease / 3, Millis(1));
}

}  // namespace

std::string GatewayState::add_worker(Worker worker, Gateway::Handler handler) {
  while (worker.id.empty()) {
    worker.id = "worker-" + std::to_string(++workers_added_);
    if (workers_.contains(worker.id)) worker.id.clear();
  }
  codec::normalize(worker.properties);
  check(worker);
  require(handler != nullptr, "a worker needs a handler");
  if (workers_.contains(worker.id)) {
    throw std::invalid_argument("worker " + codec::quote(worker.id) +
                                " exists, or still has jobs from before its removal");
  }

  auto local = std::make_shared<LocalWorker>();
  local->id = worker.id;
  local->registration = {std::move(worker.job_type), std::move(worker.properties)};
  local->auto_extend = worker.auto_extend;
  local->handler = std::move(handler);
  local->capacity = worker.capacity;
  index_.insert({local.get(), {}});
  announce(*workers_.emplace(worker.id, std::move(local)).first->second);
  return worker.id;
}

LocalWorker& GatewayState::live_worker(std::string_view id) {
  const auto found = workers_.find(id);
  if (found == workers_.end() || found->second->removed)
    throw std::invalid_argument("there is no worker " + codec::excerpt(id));
  return *found->second;
}

void GatewayState::set_capacity(std::string_view worker_id, std::uint32_t capacity, Instant now) {
  check_capacity(capacity);
  LocalWorker& worker = live_worker(worker_id);
  worker.capacity = capacity;
  announce(worker);
  while (capacity == 0 && !worker.line.empty()) turn_away(worker.line.front());
  start_waiting(worker, now);
}

void GatewayState::remove_worker(std::string_view worker_id) {
  LocalWorker& worker = live_worker(worker_id);
  worker.removed = true;
  announce(worker);
  while (!worker.line.empty()) turn_away(worker.line.front());
  erase_if_done(worker);
}

void GatewayState::announce(const LocalWorker& worker) {
  for (GatewaySession& session : sessions_) session.announce(workers_.at(worker.id));
}

void GatewayState::erase_if_done(LocalWorker& worker) {
  if (!worker.removed || worker.running > 0 || !worker.tasks.empty()) return;
  worker.by_due.unlink();
  last_worker_ = nullptr;
  if (index_.find(worker.key()) != &worker) return;
  index_.extract(worker);
  workers_.erase(workers_.find(worker.id));
}

TaskRef GatewayState::make_task(const codec::PushGroup& group, const codec::PushedJob& job) {
  if (last_worker_ == nullptr || last_worker_->id != job.worker_id) last_worker_ = index_.find({0, job.worker_id});
  const bool wanted = last_worker_ != nullptr && last_worker_->registration.job_type == group.job_type;
  if (!wanted && !nobody_) {
    nobody_ = std::make_shared<LocalWorker>();
    nobody_->removed = true;
  }

  TaskRef task = spare_.take();
  if (const Task* upcoming = spare_.upcoming()) prefetch(upcoming->bytes.data(), upcoming->bytes.size());
  if (!task) task = new Task;
  task->worker = wanted ? last_worker_->shared_from_this() : nobody_;
  task->key = job.key.to_key();
  task->attempt = job.attempt;
  // A copy, since a view would pin the whole message for as long as its slowest job runs.
  task->bytes.assign({group.tenant, group.broker, job.headers, job.variables});
  std::string_view rest = task->bytes.view();
  const auto take = [&rest](std::size_t size) { return std::exchange(rest, rest.substr(size)).substr(0, size); };
  task->tenant = take(group.tenant.size());
  task->broker = take(group.broker.size());
  task->headers = take(job.headers.size());
  task->variables = rest;
  return task;
}

void GatewayState::dispose(TaskRef task) {
  task->in_worker.unlink();
  task->in_line.unlink();
  erase_if_done(*task->worker);
  const bool small = task->bytes.capacity() + task->result.capacity() <= max_spare_task_bytes;
  if (task->use_count() > 1 || !small) return;
  task->worker.reset();
  task->stage = Stage::waiting;
  task->revoked = false;
  task->stop.reset();
  task->result.clear();
  task->failure.reset();
  spare_.give(std::move(task));
}

void GatewayState::admit(Task& task, Instant now) {
  LocalWorker& worker = *task.worker;
  if (worker.removed || worker.capacity == 0 || task.session->is_winding_down()) return turn_away(task);
  const bool must_wait = worker.running >= worker.capacity;
  if (must_wait) {
    worker.line.push_back(task);
  } else {
    start(task, now);
  }
  if ((must_wait || worker.auto_extend) && worker.extend_at == never) {
    worker.extend_at = now + extension_period(worker);
    schedule(worker);
  }
}

void GatewayState::start(Task& task, Instant now) {
  LocalWorker& worker = *task.worker;
  task.stage = Stage::running;
  started.emplace_back(&task);
  // The handler is owed its whole lease, however long the job has waited.
  const Millis lease = worker.registration.properties.lease;
  if (task.deadline - now < lease - lease / 100) task.session->queue_extension(task, lease, now);
  if (++worker.running >= worker.capacity && sessions_.size() > 1 && !worker.saturated) {
    worker.saturate_at = now + saturation_delay;
    schedule(worker);
  }
}

void GatewayState::start_waiting(LocalWorker& worker, Instant now) {
  while (worker.running < worker.capacity && !worker.line.empty()) {
    Task& task = worker.line.front();
    worker.line.pop_front();
    start(task, now);
  }
  if (worker.running >= worker.capacity) return;
  worker.saturate_at = never;
  if (std::exchange(worker.saturated, false) && !worker.removed) announce(worker);
}

void GatewayState::turn_away(Task& task) {
  task.in_line.unlink();
  task.stage = Stage::reported;
  task.report = codec::Op::release;
  task.session->queue_report(task);
}

void GatewayState::revoke(Task& task) {
  if (std::exchange(task.revoked, true)) return;
  if (task.stage == Stage::running) stopped.emplace_back(&task);
  if (task.stage == Stage::waiting) turn_away(task);
}

bool GatewayState::report(Task& task, codec::Op op, std::string_view result, std::unique_ptr<Failure> failure,
                          Instant now) {
  if (task.stage != Stage::running) return false;
  task.stage = Stage::reported;
  task.report = op;
  if (!result.empty()) task.result = result;
  task.failure = std::move(failure);
  if (task.session != nullptr) task.session->queue_report(task);

  LocalWorker& worker = *task.worker;
  --worker.running;
  start_waiting(worker, now);
  erase_if_done(worker);
  return true;
}

/// A timer may fire early, so only an earlier time moves it.
void GatewayState::schedule(LocalWorker& worker) {
  const Instant due_at = std::min(worker.extend_at, worker.saturate_at);
  if (due_at != never && (!worker.by_due.is_linked() || due_at < worker.due_at)) due_.place(worker, due_at);
}

void GatewayState::attend_to(LocalWorker& worker, Instant now) {
  if (worker.saturate_at <= now) {
    worker.saturate_at = never;
    worker.saturated = true;
    if (!worker.removed) announce(worker);
  }
  if (worker.extend_at <= now) {
    worker.extend_at = never;
    const Millis lease = worker.registration.properties.lease;
    for (Task& task : worker.tasks) {
      if (task.revoked || task.stage == Stage::reported || (task.stage == Stage::running && !worker.auto_extend))
        continue;
      if (task.deadline < now + lease) task.session->queue_extension(task, lease, now);
      worker.extend_at = now + extension_period(worker);
    }
  }
  schedule(worker);
}

void GatewayState::advance(Instant now) {
  while (!due_.empty() && due_.front().due_at <= now) {
    LocalWorker& worker = due_.front();
    due_.remove(worker);
    attend_to(worker, now);
  }
  for (GatewaySession& session : sessions_) session.advance(now);
}

void GatewayState::flush(Instant now) {
  for (GatewaySession& session : sessions_) session.flush(now);
}

Instant GatewayState::next_due() const {
  Instant due_at = due_.empty() ? never : due_.front().due_at;
  for (const GatewaySession& session : sessions_) due_at = std::min(due_at, session.next_due());
  return due_at;
}

}  // namespace jobstream::bus
