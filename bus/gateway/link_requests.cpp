// The requests that a gateway sends to one sidecar, and their replies.
#include "bus/gateway/sidecar_link.hpp"
#include "codec/base/marks.hpp"

namespace jobstream::bus {
namespace {

using codec::Op;

/// No less than an answer takes with its roster, or a leader with its name.
constexpr std::size_t cluster_item_bytes = 200;

codec::Report report_of(const Task& task) {
  codec::Report report{.lease = task.lease, .variables = task.result};
  if (const Failure* failure = task.failure.get()) {
    report.error = failure->error;
    if (!failure->code.empty()) report.code = failure->code;
    if (failure->retry_after) report.retry_after_ms = std::max(*failure->retry_after, Millis(0)).count();
  }
  return report;
}

codec::Claim claim_of(const Task& task, Millis lease, Instant now) {
  return {.broker = task.origin->broker,
          .key = codec::KeyView::of(task.job_key),
          .lease = lease,
          .run = task.run,
          .ran = std::min(std::chrono::duration_cast<Millis>(now - task.started_at), codec::max_lease),
          .reported_as = task.reported_as,
          .concurrency_key = task.concurrency_key()};
}

Failure too_large(std::size_t size_bytes, std::size_t limit_bytes) {
  return {.error = "the result is " + std::to_string(size_bytes) + " bytes, over the sidecar's limit of " +
                   std::to_string(limit_bytes) + " (--max-job-bytes)",
          .code = "result_too_large"};
}

/// While its worker has other jobs, the reply gathers their reports into a batch. Otherwise the next report can only
/// follow a push, which brings the reply along.
bool wants_reply_now(const Task& task) {
  return task.has_listener || task.worker->removed || task.worker->slots->running > 0;
}

std::string describe(const LocalWorker& worker) { return "worker " + codec::quote(worker.id); }

bool is_ok(const codec::Incoming& reply) { return reply.kind == codec::Incoming::Kind::ok; }

}  // namespace

/// The order matters. Each step that runs out of room leaves none for those after it.
void SidecarLink::write_requests() {
  // A leader that is deposed first cannot have the released jobs pushed again.
  while (!unsent_deposals_.empty() && has_request_room()) write_deposals();
  while (!tasks_.stray_leases.empty() && has_request_room()) write_stray_releases();
  update_push_back();
  if (!tasks_.unclaimed.empty()) queue_claims();
  while (!worker_requests_.empty() && has_request_room()) write_worker_request();
  if (!subscribed_ && worker_requests_.empty() && worker_requests_unanswered_ == 0) {
    subscribed_ = true;
    subscribe();
  }
  while (!unanswered_calls_.empty() && has_request_room() && overseer_.may_answer(*this)) write_answers();
  // This goes before the reports, which free slots that the sidecar would fill again.
  if (is_closing() && !departure_sent_ && has_request_room()) write_departure();
  // A forfeit's extension ends its lease, as a report does.
  if (!tasks_.unsent_extensions.empty()) write_last_progress();
  while (!tasks_.unsent_extensions.empty() && has_request_room()) write_extensions();
  if (progress_due_at() <= now()) write_progress(now());
  const bool sends_reports =
      tasks_.unsent_report_bytes > 0 && should_send_batch(tasks_.unsent_report_bytes, report_batches_unanswered_);
  if (!sends_reports) return;
  write_last_progress();
  for (std::size_t index = 0; index < SidecarTasks::report_ops.size(); ++index) {
    TaskQueue& queue = tasks_.unsent_reports[index];
    while (!queue.empty() && has_request_room()) write_reports(SidecarTasks::report_ops[index], queue);
  }
}

Task* SidecarLink::find_own(TaskId id) const {
  Task* task = table_.find(id);
  return task != nullptr && task->sidecar == &tasks_ ? task : nullptr;
}

void SidecarLink::write_deposals() {
  if (!welcome().features.moves) return unsent_deposals_.clear();
  codec::RequestDraft request(Op::depose);
  request.start_list("leaders");
  Deposals sent;
  while (!unsent_deposals_.empty() && has_item_room(request, cluster_item_bytes)) {
    const auto& [broker, term] = *sent.insert(unsent_deposals_.extract(unsent_deposals_.begin())).position;
    codec::write_leader(request.add_item(), {broker, term});
    unanswered_deposals_[broker] = term;
  }
  send(std::move(request), [this, sent = std::move(sent)](const codec::Incoming& /*reply*/) {
    for (const auto& [broker, term] : sent) {
      const auto found = unanswered_deposals_.find(broker);
      if (found != unanswered_deposals_.end() && found->second == term) unanswered_deposals_.erase(found);
    }
  });
}

void SidecarLink::write_stray_releases() {
  codec::RequestDraft request(Op::release);
  request.start_list("jobs");
  for (auto& leases = tasks_.stray_leases; !leases.empty() && has_item_room(request, Task::item_framing_bytes);
       leases.pop_front()) {
    codec::write_report(request.add_item(), Op::release, {.lease = leases.front()});
  }
  send(std::move(request), {});
}

void SidecarLink::queue_claims() {
  using Kind = WorkerRequest::Kind;
  std::map<std::string_view, WorkerRequest> reclaims;
  for (const Task& task : tasks_.unclaimed) {
    auto& reclaim = reclaims[task.worker->id];
    if (!reclaim.worker) reclaim = {Kind::reclaim, task.worker->shared_from_this()};
    reclaim.claims.push_back(task.id);
  }
  tasks_.unclaimed.clear();
  for (auto& [id, reclaim] : reclaims) queue_reclaim(reclaim.worker, std::move(reclaim.claims));
}

void SidecarLink::queue_reclaim(const Workers::Ref& worker, std::deque<TaskId> claims) {
  using Kind = WorkerRequest::Kind;
  worker_requests_.push_back({Kind::register_to_reclaim, worker});
  worker_requests_.push_back({Kind::reclaim, worker, std::move(claims)});
  if (worker->removed) worker_requests_.push_back({Kind::announce, worker});
}

void SidecarLink::retry_refused(const RefusedWorkers::Entry& refused) {
  using Kind = WorkerRequest::Kind;
  worker_requests_.push_back({refused.claims.empty() ? Kind::announce : Kind::register_to_reclaim, refused.worker});
}

void SidecarLink::write_worker_request() {
  using Kind = WorkerRequest::Kind;
  WorkerRequest& next = worker_requests_.front();
  if (next.kind == Kind::reclaim) {
    write_claims(next);
  } else {
    write_registration(next.worker, next.kind == Kind::register_to_reclaim || !next.worker->removed);
  }
  if (next.claims.empty()) worker_requests_.pop_front();
}

void SidecarLink::write_registration(const Workers::Ref& worker, bool registered) {
  const std::uint32_t capacity = is_closing() || pushes_back_ ? 0 : worker->advertised_capacity();
  auto request = registered ? codec::draft_add_worker(worker->registration, capacity, worker->reclaim_grows)
                            : codec::RequestDraft(Op::remove_worker);
  if (request.size_bytes() + codec::RequestDraft::overhead_bytes > welcome().max_message_bytes) {
    return notify_refusal(describe(*worker), "limit_exceeded", "its properties are over max_message_bytes");
  }
  if (registered && worker->registration.properties.all_tenants && !welcome().features.steering)
    notify_no_steering("sends a worker for all tenants only the default tenant's jobs");
  ++worker_requests_unanswered_;
  const auto on_reply = [this, worker, registered](const codec::Incoming& reply) {
    --worker_requests_unanswered_;
    if (!is_ok(reply) && refused_workers_.find(worker->id) == nullptr)
      notify_refusal(describe(*worker), reply.code, reply.message);
    if (registered) on_registered(worker, reply);
  };
  send(std::move(request), on_reply, worker->id);
}

void SidecarLink::on_registered(const Workers::Ref& worker, const codec::Incoming& reply) {
  if (reply.code == "limit_exceeded") return refused_workers_.add(worker, now());
  std::optional<RefusedWorkers::Entry> admitted = refused_workers_.take(worker->id);
  if (!admitted) return;
  mark<"a refused worker is registered">();
  if (!admitted->claims.empty()) queue_reclaim(worker, std::move(admitted->claims));
  if (!admitted->is_probe) return;
  for (const auto& [id, refused] : refused_workers_.all()) retry_refused(refused);
}

void SidecarLink::write_claims(WorkerRequest& reclaim) {
  codec::RequestDraft request(Op::reclaim);
  request.start_list("jobs");
  std::vector<TaskId> claimed;
  for (; !reclaim.claims.empty(); reclaim.claims.pop_front()) {
    Task* task = find_own(reclaim.claims.front());
    if (task == nullptr || task->lease != 0) continue;
    const std::size_t text_bytes =
        task->origin->broker.size() + task->job_key.text().size() + task->concurrency_key().size();
    if (!has_item_room(request, text_bytes + 2 * Task::item_framing_bytes)) break;
    const std::optional<Millis> lease = table_.prepare_reclaim(*task, now());
    if (!lease) continue;
    codec::write_claim(request.add_item(), claim_of(*task, *lease, now()));
    claimed.push_back(task->id);
  }
  ++worker_requests_unanswered_;
  ++lease_requests_sent_;
  send(
      std::move(request),
      [this, worker_id = reclaim.worker->id, ids = std::move(claimed)](const codec::Incoming& reply) {
        on_reclaimed(worker_id, ids, reply);
      },
      reclaim.worker->id);
}

void SidecarLink::on_reclaimed(std::string_view worker_id, const std::vector<TaskId>& claimed,
                               const codec::Incoming& reply) {
  --worker_requests_unanswered_;
  RefusedWorkers::Entry* refused = is_ok(reply) ? nullptr : refused_workers_.find(worker_id);
  const std::vector<Value> leases = is_ok(reply) ? reply.body["leases"].items() : std::vector<Value>();
  for (std::size_t index = 0; index < claimed.size(); ++index) {
    const bool is_granted = index < leases.size() && leases[index].kind() != Value::Kind::nil;
    const std::uint64_t lease = is_granted ? leases[index].as<std::uint64_t>() : 0;
    // The task may have moved on meanwhile, or even back.
    Task* task = find_own(claimed[index]);
    if (task == nullptr || task->lease != 0) {
      if (is_granted) tasks_.stray_leases.push_back(lease);
    } else if (is_granted) {
      table_.on_reclaimed(*task, lease, now());
    } else if (refused != nullptr && !tasks_.is_rechecking(*task)) {
      mark<"a reclaim waits until its worker has room">();
      refused->claims.push_back(task->id);
    } else {
      table_.on_reclaim_refused(*task, now());
    }
  }
  on_lease_request_answered();
}

void SidecarLink::write_answers() {
  codec::RequestDraft request(Op::answer);
  request.start_list("calls");
  for (; !unanswered_calls_.empty() && has_item_room(request, cluster_item_bytes); unanswered_calls_.pop_front()) {
    const codec::Announcement& call = unanswered_calls_.front();
    // An answer to a deposed leader would free the jobs that this gateway runs for the next one.
    if (overseer_.is_deposed(call.broker, call.term)) continue;
    codec::write_answer(request.add_item(), {call.call, overseer_.roster_to_show(*this, call.broker)});
  }
  if (request.item_count() > 0) send(std::move(request), {});
}

void SidecarLink::write_extensions() {
  codec::RequestDraft request(Op::extend);
  request.start_list("jobs");
  for (auto& ids = tasks_.unsent_extensions; !ids.empty() && has_item_room(request, Task::item_framing_bytes);
       ids.pop_front()) {
    if (Task* task = find_own(ids.front()); task != nullptr && task->extension > Millis(0)) {
      codec::write_report(request.add_item(), Op::extend,
                          {.lease = task->lease, .extension = TaskTable::take_extension(*task)});
    }
  }
  if (request.item_count() > 0) send(std::move(request), {});
}

Instant SidecarLink::progress_due_at() const {
  if (tasks_.unsent_progress.empty() || progress_batches_unanswered_ > 0 || !has_request_room()) return never;
  return std::max(tasks_.unsent_progress.front().progress_due_at, now());
}

void SidecarLink::write_progress(Instant due_by) {
  codec::RequestDraft request(Op::progress);
  request.start_list("jobs");
  for (auto& unsent = tasks_.unsent_progress; !unsent.empty() && unsent.front().progress_due_at <= due_by;) {
    Task& task = unsent.front().task;
    const std::size_t item_bytes = task.progress().size() + Task::item_framing_bytes;
    if (!has_item_room(request, item_bytes)) break;
    if (welcome().features.steering && item_bytes + codec::RequestDraft::overhead_bytes <= welcome().max_message_bytes)
      codec::write_report(request.add_item(), Op::progress, {.lease = task.lease, .variables = task.progress()});
    TaskTable::on_progress_sent(task, now());
  }
  if (request.item_count() == 0) return;
  ++progress_batches_unanswered_;
  send(std::move(request), [this](const codec::Incoming& reply) {
    if (progress_batches_unanswered_ > 0) --progress_batches_unanswered_;
    if (!is_ok(reply)) notify_refusal("a job's progress", reply.code, reply.message);
  });
}

/// A report ends its lease, so the last progress must be there first.
void SidecarLink::write_last_progress() {
  const auto& progress = tasks_.unsent_progress;
  while (!progress.empty() && progress.front().progress_due_at == TaskSteering::before_report && has_request_room())
    write_progress(TaskSteering::before_report);
}

[[gnu::flatten]] void SidecarLink::write_reports(Op op, TaskQueue& queue) {
  codec::RequestDraft request(op, std::min(tasks_.unsent_report_bytes, codec::batch_bytes));
  request.start_list("jobs");
  const std::uint64_t batch = lease_requests_sent_ + 1;
  bool is_reply_wanted = op != Op::complete || is_closing();
  while (!queue.empty() && has_item_room(request, queue.front().report_bytes())) {
    Task& task = queue.front();
    is_reply_wanted = is_reply_wanted || wants_reply_now(task);
    codec::write_report(request.add_item(), op, report_of(task));
    if (const std::size_t size_bytes = request.last_item_bytes(); size_bytes > max_item_bytes()) {
      request.drop_last_item();
      TaskTable::fail_instead(task, too_large(size_bytes, max_item_bytes()));
    } else {
      TaskTable::on_report_sent(task, batch);
    }
  }
  if (request.item_count() == 0) return;
  ++lease_requests_sent_;
  if (continues_streak() && !is_reply_wanted && may_fold(request))
    return send_folded(std::move(request), [this, batch](const codec::Incoming& reply) { on_reported(batch, reply); });
  ++report_batches_unanswered_;
  send(std::move(request), [this, batch](const codec::Incoming& reply) {
    if (report_batches_unanswered_ > 0) --report_batches_unanswered_;
    on_reported(batch, reply);
  });
}

/// A folded reply leaves its results in doubt for a moment longer, which only a steady flow of jobs is worth.
bool SidecarLink::continues_streak() {
  constexpr std::size_t least_batches = 4;
  const bool is_recent = now() - std::exchange(last_report_at_, now()) < welcome().heartbeat;
  report_streak_ = is_recent ? report_streak_ + 1 : 0;
  return report_streak_ >= least_batches;
}

void SidecarLink::on_reported(std::uint64_t batch, const codec::Incoming& reply) {
  codec::read_reported(reply.body.msgpack(), reported_);
  table_.on_reports_answered(tasks_, batch, reported_, now());
  on_lease_request_answered();
  std::erase_if(undelivered_, [&](const Undelivered& result) { return is_ok(reply) && result.report_batch == batch; });
  if (is_ok(reply)) return;
  // Their slots are still taken, and only a new session frees them.
  notify_refusal("a report", reply.code, reply.message);
  reconnect(reply.code, "a report was refused");
}

void SidecarLink::write_departure() {
  departure_sent_ = true;
  ++departures_unanswered_;
  send(codec::RequestDraft(Op::remove_workers), [this](const codec::Incoming& reply) {
    --departures_unanswered_;
    final_seq_ = reply.body.get_or<std::uint64_t>("seq", 0);
  });
}

}  // namespace jobstream::bus
