#include "bus/gateway/sidecar_link.hpp"

#include <algorithm>
#include <map>

#include "codec/base/marks.hpp"

namespace jobstream::bus {
namespace {

using codec::Op;

codec::Report report_of(const Task& task) {
  codec::Report report{.lease = task.lease, .variables = task.result};
  if (const Failure* failure = task.failure.get()) {
    report.error = failure->error;
    if (!failure->code.empty()) report.code = failure->code;
    if (failure->retry_after) report.retry_after_ms = std::max(*failure->retry_after, Millis(0)).count();
  }
  return report;
}

Failure too_large(std::size_t size_bytes, std::size_t limit_bytes) {
  return {.error = "the result is " + std::to_string(size_bytes) + " bytes, over the sidecar's limit of " +
                   std::to_string(limit_bytes) + " (--max-job-bytes)",
          .code = "result_too_large"};
}

bool is_ok(const codec::Incoming& reply) { return reply.kind == codec::Incoming::Kind::ok; }

}  // namespace

void SidecarLink::on_open() {
  using Kind = WorkerRequest::Kind;
  // Workers with tasks go first, because their jobs are held for a short time only.
  std::map<std::string_view, WorkerRequest> reclaims;
  for (const Task& task : tasks_.all) {
    reclaims.try_emplace(task.worker->id, WorkerRequest{Kind::reclaim, task.worker->shared_from_this()})
        .first->second.claims.push_back(task.id);
  }
  for (auto& [id, reclaim] : reclaims) {
    const Workers::Ref worker = reclaim.worker;
    worker_requests_.push_back({Kind::register_to_reclaim, worker});
    worker_requests_.push_back(std::move(reclaim));
    if (worker->removed) announce(worker);
  }
  for (const auto& [id, worker] : workers_.all()) {
    if (!worker->removed && !reclaims.contains(id)) announce(worker);
  }
}

void SidecarLink::on_lost() {
  worker_requests_.clear();
  worker_requests_unanswered_ = report_batches_unanswered_ = 0;
  subscribed_ = departure_sent_ = false;
  final_seq_.reset();
  table_.on_session_lost(tasks_);
}

void SidecarLink::on_over() {
  on_lost();
  table_.abandon_all(tasks_);
}

void SidecarLink::on_push(const codec::Push& push) {
  for (auto first = push.jobs.begin(); first != push.jobs.end();) {
    const auto last =
        std::find_if(first, push.jobs.end(), [&](const auto& job) { return job.group_index != first->group_index; });
    table_.on_pushed(tasks_, push.groups[first->group_index], {first, last}, now());
    first = last;
  }
  if (push.revoked.empty()) return;
  // Revocations are rare and come in batches, so one walk for each batch beats an index that every job pays for.
  std::vector<std::uint64_t> revoked = push.revoked;
  std::ranges::sort(revoked);
  for (Task& task : tasks_.all) {
    if (std::ranges::binary_search(revoked, task.lease)) table_.on_revoked(task);
  }
}

Task* SidecarLink::find_own(TaskId id) const {
  Task* task = table_.find(id);
  return task != nullptr && task->sidecar == &tasks_ ? task : nullptr;
}

void SidecarLink::announce(Workers::Ref worker) {
  if (is_open() && !is_closing()) worker_requests_.push_back({WorkerRequest::Kind::announce, std::move(worker)});
}

void SidecarLink::close(Instant deadline) {
  close_deadline_ = std::min(close_deadline_, deadline);
  table_.close(tasks_);
}

void SidecarLink::on_timer() {
  if (!is_closing()) return;
  const bool all_read = final_seq_ && last_seq() >= *final_seq_;
  if (now() >= close_deadline_) {
    mark<"a gateway's grace runs out">();
    // Finished work is still worth its reports, which the sidecar reads before the `bye`.
    report_batches_unanswered_ = 0;
    flush(now());
    table_.abandon_all(tasks_);
  } else if (!tasks_.all.empty() || (is_open() && !all_read)) {
    return;
  }
  leave(now());
}

Instant SidecarLink::next_due() const {
  return std::min(Session::next_due(), close_deadline_ > now() ? close_deadline_ : never);
}

void SidecarLink::write_requests() {
  while (!worker_requests_.empty() && has_request_room()) write_worker_request();
  if (!subscribed_ && worker_requests_.empty() && worker_requests_unanswered_ == 0) {
    subscribed_ = true;
    subscribe();
  }
  // This goes before the reports, which free slots that the sidecar would fill again.
  if (is_closing() && worker_requests_.empty() && !departure_sent_ && has_request_room()) write_departure();
  while (!tasks_.unsent_extensions.empty() && has_request_room()) write_extensions();
  if (tasks_.unsent_report_bytes == 0 || !should_send_batch(tasks_.unsent_report_bytes, report_batches_unanswered_))
    return;
  for (std::size_t index = 0; index < SidecarTasks::report_ops.size(); ++index) {
    TaskQueue& queue = tasks_.unsent_reports[index];
    while (!queue.empty() && has_request_room()) write_reports(SidecarTasks::report_ops[index], queue);
  }
}

void SidecarLink::write_worker_request() {
  using Kind = WorkerRequest::Kind;
  WorkerRequest& next = worker_requests_.front();
  if (next.kind == Kind::reclaim) {
    write_claims(next);
  } else {
    write_registration(*next.worker, next.kind == Kind::register_to_reclaim || !next.worker->removed);
  }
  if (next.claims.empty()) worker_requests_.pop_front();
}

void SidecarLink::write_registration(const LocalWorker& worker, bool registered) {
  const std::uint32_t capacity = is_closing() ? 0 : worker.advertised_capacity();
  auto request =
      registered ? codec::draft_add_worker(worker.registration, capacity) : codec::RequestDraft(Op::remove_worker);
  const std::string what = "worker " + codec::quote(worker.id);
  if (request.size_bytes() + codec::RequestDraft::overhead_bytes > welcome().max_message_bytes) {
    return notify_refusal(what, "limit_exceeded", "its properties are over max_message_bytes");
  }
  ++worker_requests_unanswered_;
  const auto on_reply = [this, what](const codec::Incoming& reply) {
    --worker_requests_unanswered_;
    if (!is_ok(reply)) notify_refusal(what, reply.code, reply.message);
  };
  send(std::move(request), on_reply, worker.id);
}

void SidecarLink::write_claims(WorkerRequest& reclaim) {
  codec::RequestDraft request(Op::reclaim);
  request.start_list("jobs");
  std::vector<TaskId> claimed;
  for (; !reclaim.claims.empty(); reclaim.claims.pop_front()) {
    Task* task = find_own(reclaim.claims.front());
    if (task == nullptr) continue;
    if (!has_item_room(request, task->broker->size() + task->job_key.text().size() + Task::item_framing_bytes)) break;
    const std::optional<Millis> lease = table_.prepare_reclaim(*task, now());
    if (!lease) continue;
    codec::write_claim(request.add_item(), {*task->broker, codec::KeyView::of(task->job_key), lease, task->run});
    claimed.push_back(task->id);
  }
  ++worker_requests_unanswered_;
  send(
      std::move(request), [this, ids = std::move(claimed)](const codec::Incoming& reply) { on_reclaimed(ids, reply); },
      reclaim.worker->id);
}

void SidecarLink::on_reclaimed(const std::vector<TaskId>& claimed, const codec::Incoming& reply) {
  --worker_requests_unanswered_;
  const std::vector<Value> leases = is_ok(reply) ? reply.body["leases"].items() : std::vector<Value>();
  for (std::size_t index = 0; index < claimed.size(); ++index) {
    Task* task = find_own(claimed[index]);
    if (task == nullptr) continue;
    if (index < leases.size() && leases[index].kind() != Value::Kind::nil) {
      table_.on_reclaimed(*task, leases[index].as<std::uint64_t>(), now());
    } else {
      mark<"a refused reclaim stops its task">();
      table_.abandon(*task);
    }
  }
}

void SidecarLink::write_extensions() {
  codec::RequestDraft request(Op::extend);
  request.start_list("jobs");
  for (auto& ids = tasks_.unsent_extensions; !ids.empty() && has_item_room(request, Task::item_framing_bytes);
       ids.pop_front()) {
    if (Task* task = find_own(ids.front())) {
      codec::write_report(request.add_item(), Op::extend,
                          {.lease = task->lease, .extension = TaskTable::take_extension(*task)});
    }
  }
  if (request.item_count() > 0) send(std::move(request), {});
}

[[gnu::flatten]] void SidecarLink::write_reports(Op op, TaskQueue& queue) {
  codec::RequestDraft request(op, std::min(tasks_.unsent_report_bytes, codec::batch_bytes));
  request.start_list("jobs");
  const std::uint64_t batch = ++last_report_batch_;
  while (!queue.empty() && has_item_room(request, queue.front().report_bytes())) {
    Task& task = queue.front();
    codec::write_report(request.add_item(), op, report_of(task));
    if (const std::size_t size_bytes = request.last_item_bytes(); size_bytes > max_item_bytes()) {
      request.drop_last_item();
      TaskTable::fail_instead(task, too_large(size_bytes, max_item_bytes()));
    } else {
      TaskTable::on_report_sent(task, batch);
    }
  }
  if (request.item_count() == 0) return;
  ++report_batches_unanswered_;
  send(std::move(request), [this, batch](const codec::Incoming& reply) {
    if (report_batches_unanswered_ > 0) --report_batches_unanswered_;
    table_.on_reports_answered(tasks_, batch);
    if (is_ok(reply)) return;
    // Their slots are still taken, and only a new session frees them.
    notify_refusal("a report", reply.code, reply.message);
    reconnect(reply.code, "a report was refused");
  });
}

void SidecarLink::write_departure() {
  departure_sent_ = true;
  send(codec::RequestDraft(Op::remove_workers),
       [this](const codec::Incoming& reply) { final_seq_ = reply.body.get_or<std::uint64_t>("seq", 0); });
}

}  // namespace jobstream::bus
