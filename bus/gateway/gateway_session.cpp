#include "bus/gateway/gateway_session.hpp"

#include <algorithm>
#include <map>

#include "bus/gateway/gateway_state.hpp"

namespace jobstream::bus {
namespace {

using codec::Op;
using Stage = Task::Stage;

constexpr std::array report_ops{Op::complete, Op::fail, Op::release};
/// No less than an item takes beside its texts.
constexpr std::size_t item_framing_bytes = 80;

codec::Report report_of(const Task& task) {
  codec::Report report{.lease = task.lease, .variables = task.result};
  if (const Failure* failure = task.failure.get()) {
    report.error = failure->error;
    if (!failure->code.empty()) report.code = failure->code;
    if (failure->retry_after) report.retry_after_ms = std::max(*failure->retry_after, Millis(0)).count();
  }
  return report;
}

std::size_t report_bytes(const Task& task) {
  return item_framing_bytes + task.result.size() +
         (task.failure ? task.failure->error.size() + task.failure->code.size() : 0);
}

bool is_ok(const codec::Incoming& reply) { return reply.kind == codec::Incoming::Kind::ok; }

}  // namespace

GatewaySession::~GatewaySession() {
  tasks_.clear_and_dispose([](Task* task) {
    task->session = nullptr;
    const TaskRef last = std::move(task->held_by_session);
  });
}

void GatewaySession::on_open() {
  // Workers with tasks go first: their jobs are held for a short time only.
  std::map<std::string_view, Step> reclaims;
  for (Task& task : tasks_) {
    reclaims.try_emplace(task.worker->id, Step{Step::Kind::reclaim, task.worker})
        .first->second.claims.emplace_back(&task);
  }
  for (auto& [id, step] : reclaims) {
    const auto worker = step.worker;
    steps_.push_back({Step::Kind::register_to_reclaim, worker});
    steps_.push_back(std::move(step));
    if (worker->removed) announce(worker);
  }
  for (const auto& [id, worker] : gateway_.workers()) {
    if (!worker->removed && !reclaims.contains(id)) announce(worker);
  }
}

void GatewaySession::on_lost() {
  steps_.clear();
  extensions_.clear();
  for (Fifo<TaskRef>& queue : reports_) queue.clear();
  steps_unanswered_ = reports_unanswered_ = queued_report_bytes_ = 0;
  subscribed_ = removal_sent_ = false;
  final_seq_.reset();
  for (auto next = tasks_.begin(); next != tasks_.end();) {
    Task& task = *next++;
    task.lease = 0;
    task.extension = {};
    // It must not start before it is known to be ours still.
    task.in_line.unlink();
    if (task.revoked || (task.stage == Stage::reported && task.report == Op::release)) let_go(task);
  }
}

void GatewaySession::on_over() {
  on_lost();
  forsake_all();
}

void GatewaySession::on_push(const codec::Push& push) {
  for (std::size_t ahead = prefetch_distance; const codec::PushedJob& job : push.jobs) {
    // Jobs of one group seldom have many workers between them.
    if (ahead < push.jobs.size() && push.jobs[ahead].group_index != job.group_index)
      gateway_.prefetch_worker(push.jobs[ahead].worker_id);
    ++ahead;
    hold(push.groups[job.group_index], job);
  }
  if (push.revoked.empty()) return;
  // Revocations are rare and come in batches, so one walk for each batch beats a table that every job pays for.
  std::vector<std::uint64_t> revoked = push.revoked;
  std::ranges::sort(revoked);
  for (Task& task : tasks_) {
    if (std::ranges::binary_search(revoked, task.lease)) gateway_.revoke(task);
  }
}

void GatewaySession::hold(const codec::PushGroup& group, const codec::PushedJob& job) {
  TaskRef made = gateway_.make_task(group, job);
  Task& task = *made;
  task.held_by_session = std::move(made);
  task.session = this;
  task.lease = job.lease;
  task.deadline = now() + group.lease;
  tasks_.push_back(task);
  task.worker->tasks.push_back(task);
  gateway_.admit(task, now());
}

void GatewaySession::let_go(Task& task) {
  if (task.session == nullptr) return;
  task.session = nullptr;
  task.in_session.unlink();
  gateway_.dispose(std::move(task.held_by_session));
}

void GatewaySession::forsake(Task& task) {
  if (task.session == nullptr) return;
  task.lease = 0;
  gateway_.revoke(task);
  let_go(task);
}

void GatewaySession::forsake_all() {
  while (!tasks_.empty()) forsake(tasks_.front());
}

void GatewaySession::announce(std::shared_ptr<LocalWorker> worker) {
  if (is_open() && !is_winding_down()) steps_.push_back({Step::Kind::announce, std::move(worker)});
}

void GatewaySession::queue_report(Task& task) {
  if (task.lease == 0) return;
  reports_[static_cast<std::size_t>(std::ranges::find(report_ops, task.report) - report_ops.begin())].push_back(&task);
  queued_report_bytes_ += report_bytes(task);
}

void GatewaySession::queue_extension(Task& task, Millis lease, Instant now) {
  task.deadline = now + lease;
  if (task.lease != 0 && std::exchange(task.extension, lease) == Millis(0)) extensions_.emplace_back(&task);
}

void GatewaySession::wind_down(Instant deadline) {
  wind_down_deadline_ = std::min(wind_down_deadline_, deadline);
  for (Task& task : tasks_) {
    if (task.stage == Stage::waiting) gateway_.turn_away(task);
  }
}

void GatewaySession::on_timer() {
  if (!is_winding_down()) return;
  const bool all_read = final_seq_ && last_seq() >= *final_seq_;
  if (now() >= wind_down_deadline_) {
    // Finished work is still worth its reports, which the sidecar reads before the `bye`.
    reports_unanswered_ = 0;
    flush(now());
    forsake_all();
  } else if (!tasks_.empty() || (is_open() && !all_read)) {
    return;
  }
  leave(now());
}

Instant GatewaySession::next_due() const {
  return std::min(Session::next_due(), wind_down_deadline_ > now() ? wind_down_deadline_ : never);
}

void GatewaySession::write_requests() {
  while (!steps_.empty() && has_request_room()) write_step();
  if (!subscribed_ && steps_.empty() && steps_unanswered_ == 0) {
    subscribed_ = true;
    subscribe();
  }
  // Before the reports, which free slots that the sidecar would fill again.
  if (is_winding_down() && steps_.empty() && !removal_sent_ && has_request_room()) write_departure();
  while (!extensions_.empty() && has_request_room()) write_extensions();
  if (queued_report_bytes_ == 0 || !should_send_batch(queued_report_bytes_, reports_unanswered_)) return;
  for (std::size_t index = 0; index < report_ops.size(); ++index) {
    while (!reports_[index].empty() && has_request_room()) write_reports(report_ops[index], reports_[index]);
  }
}

void GatewaySession::write_step() {
  Step& step = steps_.front();
  if (step.kind == Step::Kind::reclaim) {
    write_claims(step);
  } else {
    write_registration(*step.worker, step.kind == Step::Kind::register_to_reclaim || !step.worker->removed);
  }
  if (step.claims.empty()) steps_.pop_front();
}

void GatewaySession::write_registration(const LocalWorker& worker, bool registered) {
  const std::uint32_t capacity = is_winding_down() ? 0 : worker.advertised_capacity();
  auto request =
      registered ? codec::draft_add_worker(worker.registration, capacity) : codec::RequestDraft(Op::remove_worker);
  const std::string what = "worker " + codec::quote(worker.id);
  if (request.size_bytes() + codec::RequestDraft::overhead_bytes > welcome().max_message_bytes) {
    return notify_refusal(what, "limit_exceeded", "its properties are over max_message_bytes");
  }
  ++steps_unanswered_;
  const auto on_reply = [this, what](const codec::Incoming& reply) {
    --steps_unanswered_;
    if (!is_ok(reply)) notify_refusal(what, reply.code, reply.message);
  };
  send(std::move(request), on_reply, worker.id);
}

void GatewaySession::write_claims(Step& step) {
  codec::RequestDraft request(Op::reclaim);
  request.start_list("jobs");
  std::vector<TaskRef> claimed;
  for (; !step.claims.empty(); step.claims.pop_front()) {
    Task& task = *step.claims.front();
    if (!has_item_room(request, task.broker.size() + task.key.text().size() + item_framing_bytes)) break;
    // Only a job that runs against a fixed deadline must keep it.
    if (task.stage != Stage::running || task.worker->auto_extend)
      task.deadline = now() + task.worker->registration.properties.lease;
    if (task.deadline <= now()) forsake(task);
    if (task.session == nullptr) continue;
    codec::write_claim(request.add_item(),
                       {task.broker, codec::KeyView::of(task.key), std::chrono::ceil<Millis>(task.deadline - now())});
    claimed.emplace_back(&task);
  }
  ++steps_unanswered_;
  send(
      std::move(request),
      [this, tasks = std::move(claimed)](const codec::Incoming& reply) { on_reclaimed(tasks, reply); },
      step.worker->id);
}

void GatewaySession::on_reclaimed(const std::vector<TaskRef>& tasks, const codec::Incoming& reply) {
  --steps_unanswered_;
  const std::vector<Value> leases = is_ok(reply) ? reply.body["leases"].items() : std::vector<Value>();
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    Task& task = *tasks[index];
    if (task.session == nullptr || index >= leases.size() || leases[index].kind() == Value::Kind::nil) {
      forsake(task);
      continue;
    }
    task.lease = leases[index].as<std::uint64_t>();
    if (task.stage == Stage::reported) {
      queue_report(task);
    } else if (task.stage == Stage::waiting) {
      gateway_.admit(task, now());
    } else if (task.deadline > now()) {
      // It may have been extended while the reclaim was on its way.
      queue_extension(task, std::chrono::ceil<Millis>(task.deadline - now()), now());
    }
  }
}

void GatewaySession::write_extensions() {
  codec::RequestDraft request(Op::extend);
  request.start_list("jobs");
  for (; !extensions_.empty() && has_item_room(request, item_framing_bytes); extensions_.pop_front()) {
    Task& task = *extensions_.front();
    const Millis extension = std::exchange(task.extension, Millis(0));
    if (task.session != nullptr)
      codec::write_report(request.add_item(), Op::extend, {.lease = task.lease, .extension = extension});
  }
  if (request.item_count() > 0) send(std::move(request), {});
}

void GatewaySession::write_reports(Op op, Fifo<TaskRef>& queue) {
  codec::RequestDraft request(op, std::min(queued_report_bytes_, codec::batch_bytes));
  request.start_list("jobs");
  std::vector<TaskRef> reported;
  reported.reserve(std::min(queue.size(), codec::batch_bytes / item_framing_bytes));
  while (!queue.empty() && has_item_room(request, report_bytes(*queue.front()))) {
    prefetch_queued(queue);
    TaskRef task = queue.take_front();
    queued_report_bytes_ -= report_bytes(*task);
    codec::write_report(request.add_item(), op, report_of(*task));
    if (const std::size_t size_bytes = request.last_item_bytes(); size_bytes > max_item_bytes()) {
      request.drop_last_item();
      fail_as_too_large(*task, size_bytes);
    } else {
      reported.push_back(std::move(task));
    }
  }
  if (reported.empty()) return;
  ++reports_unanswered_;
  send(std::move(request), [this, tasks = std::move(reported)](const codec::Incoming& reply) mutable {
    if (reports_unanswered_ > 0) --reports_unanswered_;
    for (std::size_t taken = 0; TaskRef & task : tasks) {
      prefetch_queued(tasks, taken++);
      if (task->session == nullptr) continue;
      // Only a task's last reference can recycle it, so this one goes first.
      Task& held = *task;
      task.reset();
      let_go(held);
    }
    if (is_ok(reply)) return;
    // Their slots are still taken, and only a new session frees them.
    notify_refusal("a report", reply.code, reply.message);
    doubt(reply.code, "a report was refused");
  });
}

void GatewaySession::fail_as_too_large(Task& task, std::size_t size_bytes) {
  task.report = Op::fail;
  task.result.clear();
  task.failure = std::make_unique<Failure>(Failure{.error = "the result is " + std::to_string(size_bytes) +
                                                            " bytes, over the sidecar's limit of " +
                                                            std::to_string(max_item_bytes()) + " (--max-job-bytes)",
                                                   .code = "result_too_large"});
  queue_report(task);
}

void GatewaySession::write_departure() {
  removal_sent_ = true;
  send(codec::RequestDraft(Op::remove_workers),
       [this](const codec::Incoming& reply) { final_seq_ = reply.body.get_or<std::uint64_t>("seq", 0); });
}

}  // namespace jobstream::bus
