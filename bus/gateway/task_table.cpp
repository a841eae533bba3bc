#include "bus/gateway/task_table.hpp"

#include <boost/smart_ptr/make_local_shared.hpp>

#include "codec/base/invariant.hpp"
#include "codec/base/marks.hpp"

namespace jobstream::bus {

[[gnu::flatten]] void TaskTable::on_pushed(SidecarTasks& sidecar, const codec::PushGroup& group,
                                           std::span<const codec::PushedJob> jobs, bool is_deposed, Instant now) {
  if (!recent_origin_ || recent_origin_->broker != group.broker || recent_origin_->term != group.term)
    recent_origin_ = boost::make_local_shared<Origin>(Origin{std::string(group.broker), group.term});
  inputs_.start_group(group);
  LocalWorker* worker = nullptr;
  for (const codec::PushedJob& job : jobs) {
    auto made = pool_.make<Task>();
    made->id = ++last_id_;
    Task& task = tasks_.insert(std::move(made));
    task.origin = recent_origin_;
    task.job_key = job.key.to_key();
    task.run = job.run;
    task.priority = job.priority;
    if (!job.concurrency_key.empty()) task.steering().concurrency_key = job.concurrency_key;
    task.sidecar = &sidecar;
    task.lease = job.lease;
    task.deadline = now + group.lease;
    task.started_at = now;
    sidecar.unfinished.push_back(task);

    if (worker == nullptr || worker->id != job.worker_id) {
      worker = workers_.find(job.worker_id);
      // The worker may have been removed, or replaced under its ID, while the job was on its way.
      if (worker != nullptr && worker->registration.job_type != group.job_type) worker = nullptr;
    }
    if (worker == nullptr || is_deposed) {
      decline(task);
      continue;
    }
    task.worker = worker;
    task.data = inputs_.copy(task.id, job);
    worker->tasks.push_back(task);
    admit(task, now);
  }
}

void TaskTable::admit(Task& task, Instant now) {
  LocalWorker& worker = *task.worker;
  Slots& slots = *worker.slots;
  if (worker.removed || slots.capacity == 0 || task.sidecar->closing) return decline(task);
  if (slots.has_free()) {
    start(task, now);
  } else if (slots.saturated && declines_) {
    return decline(task);
  } else {
    slots.queue.add(task);
    workers_.schedule(worker);
  }
  if (task.state == TaskState::queued || worker.auto_extend) workers_.schedule_extension(worker, now);
}

void TaskTable::start(Task& task, Instant now) {
  LocalWorker& worker = *task.worker;
  invariant(task.state == TaskState::queued && task.lease != 0 && !task.revoked, "a task starts once, with a lease");
  invariant(worker.slots->has_free(), "a task starts only in a free slot");
  task.leave_queue();
  task.state = TaskState::running;
  task.started_at = now;
  events_.emplace_back(TaskStarted{std::move(task.data), worker.context.get()});
  // The handler is owed its whole lease, however long the job was queued.
  if (task.deadline - now < worker.lease() - worker.lease() / 100) extend(task, worker.lease(), now);
  workers_.take_slot(worker, now);
}

void TaskTable::start_queued(LocalWorker& worker, Instant now) {
  Slots& slots = *worker.slots;
  while (slots.has_free() && !slots.queue.empty()) start(slots.queue.next(), now);
  workers_.note_free_slot(worker);
}

void TaskTable::on_worker_changed(LocalWorker& worker, Instant now) {
  Slots& slots = *worker.slots;
  slots.queue.for_each([&](Task& task) {
    if (task.worker->removed || slots.capacity == 0) decline(task);
  });
  start_queued(worker, now);
  workers_.schedule(worker);
}

void TaskTable::decline(Task& task) {
  invariant(task.state == TaskState::queued, "only the application reports a task that has started");
  // Without a lease, it stays in line for its reclaim.
  if (task.lease != 0) task.leave_queue();
  task.data.reset();
  task.state = TaskState::reported;
  task.report = codec::Op::decline;
  queue_report(task);
}

[[gnu::flatten]] void TaskTable::report(Task& task, TaskReport report, Instant now) {
  invariant(task.state == TaskState::running, "a task is reported once");
  prefetch_after(task);
  task.state = TaskState::reported;
  task.report = report.op;
  if (!report.result.empty()) task.result = report.result;
  task.failure = std::move(report.failure);
  report.forfeited && !task.revoked ? let_lease_run_out(task, now) : queue_report(task);
  Workers::free_slot(*task.worker);
  start_queued(*task.worker, now);
  erase_if_done(task);
}

void TaskTable::queue_report(Task& task) {
  if (task.lease == 0) return;
  hurry_progress(task);
  if (task.report == codec::Op::decline && !task.sidecar->takes_declines) task.report = codec::Op::release;
  const auto& ops = SidecarTasks::report_ops;
  const auto index = static_cast<std::size_t>(std::ranges::find(ops, task.report) - ops.begin());
  task.sidecar->unsent_reports[index].push_back(task);
  task.sidecar->unsent_report_bytes += task.report_bytes();
}

/// No report spends an attempt, but every release of the sidecar counts a passed deadline. If the session ends first,
/// that counts instead. A task that is between leases waits for its reclaim, which takes that count back.
[[gnu::noinline]] void TaskTable::let_lease_run_out(Task& task, Instant now) {
  task.state = TaskState::forfeited;
  hurry_progress(task);
  extend(task, Millis(1), now);
}

void TaskTable::on_report_sent(Task& task, std::uint64_t batch) {
  task.in_queue.unlink();
  task.report_batch = batch;
  task.sidecar->unsent_report_bytes -= task.report_bytes();
  task.sidecar->unanswered_reports.push_back(task);
}

void TaskTable::fail_instead(Task& task, Failure failure) {
  task.in_queue.unlink();
  task.sidecar->unsent_report_bytes -= task.report_bytes();
  task.report = codec::Op::fail;
  task.result.clear();
  task.failure = std::make_unique<Failure>(std::move(failure));
  queue_report(task);
}

void TaskTable::extend(Task& task, Millis lease, Instant now) {
  task.deadline = now + lease;
  if (task.lease != 0 && std::exchange(task.extension, lease) == Millis(0))
    task.sidecar->unsent_extensions.push_back(task.id);
}

bool TaskTable::set_progress(Task& task, std::string_view value) {
  TaskSteering& steering = task.steering();
  steering.progress = value;
  if (task.lease == 0 || steering.by_progress_due.is_linked()) return false;
  task.sidecar->unsent_progress.add(steering);
  return true;
}

void TaskTable::hurry_progress(Task& task) {
  if (task.rare && task.rare->by_progress_due.is_linked())
    task.sidecar->unsent_progress.place(*task.rare, TaskSteering::before_report);
}

void TaskTable::on_progress_sent(Task& task, Instant now) {
  take_back_progress(task);
  task.rare->progress_due_at = now + progress_period;
}

void TaskTable::take_back_progress(Task& task) {
  if (task.rare) task.rare->by_progress_due.unlink();
}

void TaskTable::on_timer(Instant now) {
  while (LocalWorker* worker = workers_.take_due(now)) {
    if (workers_.pause_if_due(*worker, now) && declines_) worker->slots->queue.for_each(decline);
    if (worker->extend_at <= now) extend_leases(*worker, now);
    workers_.schedule(*worker);
  }
  while (!spares_.empty() && spares_.front().spare_until <= now) drop_result(spares_.front());
}

void TaskTable::extend_leases(LocalWorker& worker, Instant now) {
  worker.extend_at = never;
  for (Task& task : worker.tasks) {
    // On a slow link, a result may wait long for its turn.
    const bool is_unreported = task.state == TaskState::running || (task.has_result() && task.report_batch == 0);
    const bool is_kept_alive = task.state == TaskState::queued || (is_unreported && worker.auto_extend);
    if (task.revoked || !is_kept_alive) continue;
    if (task.deadline < now + worker.lease()) extend(task, worker.lease(), now);
    workers_.schedule_extension(worker, now);
  }
}

void TaskTable::on_revoked(Task& task) {
  if (std::exchange(task.revoked, true)) return;
  if (task.state == TaskState::running) events_.emplace_back(TaskRevoked{task.id, task.stop});
  if (task.state == TaskState::queued) decline(task);
  if (task.state != TaskState::forfeited) return;
  mark<"a forfeited task is released once it is revoked">();
  // Only a report frees its slot at the sidecar.
  task.state = TaskState::reported;
  queue_report(task);
}

void TaskTable::on_session_lost(SidecarTasks& sidecar) {
  for (Task* task : sidecar.all()) {
    take_lease(*task);
    task->revoked || task->is_given_back() ? detach(*task) : sidecar.unclaimed.push_back(*task);
  }
  sidecar.unsent_extensions.clear();
  sidecar.stray_leases.clear();
  sidecar.moved_reports.clear();
}

/// A queued task must not start before it is known to be ours still, and a report needs the next lease.
void TaskTable::take_lease(Task& task) {
  SidecarTasks& sidecar = *task.sidecar;
  sidecar.end_recheck(task);
  if (task.state == TaskState::handed_over) {
    auto owned = sidecar.handed_over.extract(task);
    task.state = TaskState::reported;
    tasks_.insert(std::move(owned));
  }
  if (std::exchange(task.report_batch, 0) != 0 || (task.keeping != Keeping::no && task.lease != 0)) {
    task.reported_as = task.lease;
    if (!task.revoked && !task.is_given_back()) task.fate = Fate::unknown;
  } else if (task.state == TaskState::reported && task.lease != 0) {
    sidecar.unsent_report_bytes -= task.report_bytes();
  }
  task.leave_queue();
  take_back_progress(task);
  task.lease = 0;
  task.extension = {};
}

void TaskTable::move(Task& task, SidecarTasks& sidecar) {
  const bool is_reported = task.report_batch != 0 || task.keeping != Keeping::no;
  if (task.lease != 0 && !is_reported) task.sidecar->stray_leases.push_back(task.lease);
  if (task.report_batch != 0) task.sidecar->moved_reports.insert(task.lease);
  take_lease(task);
  if (task.keeping == Keeping::unconfirmed) {
    task.sidecar->unconfirmed_bytes -= task.kept_bytes();
    sidecar.unconfirmed_bytes += task.kept_bytes();
  }
  task.sidecar = &sidecar;
  task.in_sidecar.unlink();
  (task.keeping == Keeping::no ? sidecar.unfinished : sidecar.kept).push_back(task);
  sidecar.unclaimed.push_back(task);
}

std::optional<Millis> TaskTable::prepare_reclaim(Task& task, Instant now) {
  // Only a job that runs against a fixed deadline must keep it.
  if (task.state != TaskState::running || task.worker->auto_extend) task.deadline = now + task.worker->lease();
  if (task.deadline > now) return std::chrono::ceil<Millis>(task.deadline - now);
  mark<"a task's deadline passes before its reclaim">();
  abandon(task);
  return std::nullopt;
}

void TaskTable::on_reclaimed(Task& task, std::uint64_t lease, Instant now) {
  task.sidecar->end_recheck(task);
  task.in_queue.unlink();
  task.lease = lease;
  // This sidecar may never have heard of it.
  if (lease != task.reported_as && !task.progress().empty()) task.sidecar->unsent_progress.place(*task.rare, now);
  if (lease == task.reported_as) {
    hand_over(task, Keeping::unconfirmed, now);
  } else if (task.state == TaskState::reported) {
    mark<"a report is sent after a reclaim">();
    set_keeping(task, Keeping::no);
    queue_report(task);
  } else if (task.state == TaskState::forfeited) {
    mark<"a task is forfeited after a reclaim">();
    let_lease_run_out(task, now);
  } else if (task.state == TaskState::queued) {
    mark<"a queued task is reclaimed">();
    admit(task, now);
  } else if (task.deadline > now) {
    // It may have been extended while the reclaim was on its way.
    extend(task, std::chrono::ceil<Millis>(task.deadline - now), now);
  }
}

void TaskTable::on_reclaim_refused(Task& task, Instant now) {
  if (task.sidecar->end_recheck(task)) {
    // The broker may have been quicker than the reclaim, and then word of that is on its way.
    task.lease = task.reported_as;
    return hand_over(task, Keeping::spare, now);
  }
  mark<"a refused reclaim stops its task">();
  abandon(task);
}

void TaskTable::close(SidecarTasks& sidecar) {
  sidecar.closing = true;
  for (Task& task : sidecar.unfinished) {
    if (task.state == TaskState::queued) decline(task);
  }
}

void TaskTable::abandon(Task& task) {
  invariant(task.lease == 0, "a task with a lease is reported, not abandoned");
  on_revoked(task);
  detach(task);
}

void TaskTable::abandon_unstarted(SidecarTasks& sidecar) {
  for (auto next = sidecar.unfinished.begin(); next != sidecar.unfinished.end();) {
    Task& task = *next++;
    if (task.state == TaskState::queued || task.is_given_back()) abandon(task);
  }
}

void TaskTable::abandon_unfinished(SidecarTasks& sidecar) {
  while (!sidecar.unfinished.empty()) abandon(sidecar.unfinished.front());
}

void TaskTable::detach(Task& task) {
  if (task.keeping != Keeping::no) return drop_result(task);
  task.sidecar = nullptr;
  task.lease = 0;
  task.in_sidecar.unlink();
  task.leave_queue();
  erase_if_done(task);
}

void TaskTable::erase_if_done(Task& task) {
  if (task.sidecar != nullptr || task.state == TaskState::running) return;
  if (task.has_listener) events_.emplace_back(TaskSettled{task.id, task.fate});
  LocalWorker* worker = task.worker;
  pool_.recycle(tasks_.extract(task));
  if (worker != nullptr) erase_if_unused(*worker);
}

void TaskTable::erase_if_unused(LocalWorker& worker) {
  if (!worker.removed || !worker.tasks.empty()) return;
  if (!worker.is_stand_in) {
    events_.emplace_back(WorkerGone{workers_.erase(worker)});
  } else if (worker.kept.empty()) {
    workers_.erase(worker);
  }
}

}  // namespace jobstream::bus
