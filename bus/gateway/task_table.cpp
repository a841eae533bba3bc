#include "bus/gateway/task_table.hpp"

#include <boost/smart_ptr/make_local_shared.hpp>

#include "codec/base/invariant.hpp"
#include "codec/base/marks.hpp"

namespace jobstream::bus {

[[gnu::flatten]] void TaskTable::on_pushed(SidecarTasks& sidecar, const codec::PushGroup& group,
                                           std::span<const codec::PushedJob> jobs, Instant now) {
  if (!recent_broker_ || *recent_broker_ != group.broker)
    recent_broker_ = boost::make_local_shared<std::string>(group.broker);
  inputs_.start_group(group);
  LocalWorker* worker = nullptr;
  for (const codec::PushedJob& job : jobs) {
    auto made = pool_.make<Task>();
    made->id = ++last_id_;
    Task& task = tasks_.insert(std::move(made));
    task.broker = recent_broker_;
    task.job_key = job.key.to_key();
    task.run = job.run;
    task.sidecar = &sidecar;
    task.lease = job.lease;
    task.deadline = now + group.lease;
    sidecar.all.push_back(task);

    if (worker == nullptr || worker->id != job.worker_id) {
      worker = workers_.find(job.worker_id);
      // The worker may have been removed, or replaced under its ID, while the job was on its way.
      if (worker != nullptr && worker->registration.job_type != group.job_type) worker = nullptr;
    }
    if (worker == nullptr) {
      release_unstarted(task);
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
  if (worker.removed || worker.capacity == 0 || task.sidecar->closing) return release_unstarted(task);
  worker.has_free_slot() ? start(task, now) : worker.queue.push_back(task);
  if (task.state == TaskState::queued || worker.auto_extend) workers_.schedule_extension(worker, now);
}

void TaskTable::start(Task& task, Instant now) {
  LocalWorker& worker = *task.worker;
  invariant(task.state == TaskState::queued && task.lease != 0 && !task.revoked, "a task starts once, with a lease");
  invariant(worker.has_free_slot(), "a task starts only in a free slot");
  task.in_queue.unlink();
  task.state = TaskState::running;
  events_.emplace_back(TaskStarted{std::move(task.data), worker.context.get()});
  // The handler is owed its whole lease, however long the job was queued.
  if (task.deadline - now < worker.lease() - worker.lease() / 100) extend(task, worker.lease(), now);
  workers_.take_slot(worker, now);
}

void TaskTable::start_queued(LocalWorker& worker, Instant now) {
  while (worker.has_free_slot() && !worker.queue.empty()) start(worker.queue.front(), now);
  workers_.resume_if_free(worker);
}

void TaskTable::on_worker_changed(LocalWorker& worker, Instant now) {
  while ((worker.removed || worker.capacity == 0) && !worker.queue.empty()) release_unstarted(worker.queue.front());
  start_queued(worker, now);
}

void TaskTable::release_unstarted(Task& task) {
  invariant(task.state == TaskState::queued, "only the application reports a task that has started");
  task.in_queue.unlink();
  task.data.reset();
  task.state = TaskState::reported;
  task.report = codec::Op::release;
  queue_report(task);
}

[[gnu::flatten]] void TaskTable::report(Task& task, TaskReport report, Instant now) {
  invariant(task.state == TaskState::running, "a task is reported once");
  prefetch_after(task);
  task.state = TaskState::reported;
  task.report = report.op;
  if (!report.result.empty()) task.result = report.result;
  task.failure = std::move(report.failure);
  queue_report(task);
  Workers::free_slot(*task.worker);
  start_queued(*task.worker, now);
  erase_if_done(task);
}

void TaskTable::queue_report(Task& task) {
  if (task.lease == 0) return;
  const auto& ops = SidecarTasks::report_ops;
  const auto index = static_cast<std::size_t>(std::ranges::find(ops, task.report) - ops.begin());
  task.sidecar->unsent_reports[index].push_back(task);
  task.sidecar->unsent_report_bytes += task.report_bytes();
}

void TaskTable::on_report_sent(Task& task, std::uint64_t batch) {
  task.in_queue.unlink();
  task.report_batch = batch;
  task.sidecar->unsent_report_bytes -= task.report_bytes();
  task.sidecar->unanswered_reports.push_back(task);
}

[[gnu::flatten]] void TaskTable::on_reports_answered(SidecarTasks& sidecar, std::uint64_t batch) {
  TaskQueue& reports = sidecar.unanswered_reports;
  while (!reports.empty() && reports.front().report_batch <= batch) {
    prefetch_after(reports.front());
    detach(reports.front());
  }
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

void TaskTable::on_timer(Instant now) {
  while (LocalWorker* worker = workers_.next_to_extend(now)) {
    for (Task& task : worker->tasks) {
      const bool is_kept_alive =
          task.state == TaskState::queued || (task.state == TaskState::running && worker->auto_extend);
      if (task.revoked || !is_kept_alive) continue;
      if (task.deadline < now + worker->lease()) extend(task, worker->lease(), now);
      workers_.schedule_extension(*worker, now);
    }
  }
}

void TaskTable::on_revoked(Task& task) {
  if (std::exchange(task.revoked, true)) return;
  if (task.state == TaskState::running) events_.emplace_back(TaskRevoked{task.id, task.stop});
  if (task.state == TaskState::queued) release_unstarted(task);
}

void TaskTable::on_session_lost(SidecarTasks& sidecar) {
  sidecar.unsent_extensions.clear();
  sidecar.unsent_report_bytes = 0;
  for (auto next = sidecar.all.begin(); next != sidecar.all.end();) {
    Task& task = *next++;
    task.lease = 0;
    task.extension = {};
    // A queued task must not start before it is known to be ours still, and a report needs the next lease.
    task.in_queue.unlink();
    const bool is_released = task.state == TaskState::reported && task.report == codec::Op::release;
    if (task.revoked || is_released) detach(task);
  }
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
  task.lease = lease;
  if (task.state == TaskState::reported) {
    mark<"a report is sent after a reclaim">();
    queue_report(task);
  } else if (task.state == TaskState::queued) {
    mark<"a queued task is reclaimed">();
    admit(task, now);
  } else if (task.deadline > now) {
    // It may have been extended while the reclaim was on its way.
    extend(task, std::chrono::ceil<Millis>(task.deadline - now), now);
  }
}

void TaskTable::close(SidecarTasks& sidecar) {
  sidecar.closing = true;
  for (Task& task : sidecar.all) {
    if (task.state == TaskState::queued) release_unstarted(task);
  }
}

void TaskTable::abandon(Task& task) {
  invariant(task.lease == 0, "a task with a lease is reported, not abandoned");
  on_revoked(task);
  detach(task);
}

void TaskTable::abandon_all(SidecarTasks& sidecar) {
  on_session_lost(sidecar);
  while (!sidecar.all.empty()) abandon(sidecar.all.front());
}

void TaskTable::detach(Task& task) {
  task.sidecar = nullptr;
  task.lease = 0;
  task.in_sidecar.unlink();
  erase_if_done(task);
}

void TaskTable::erase_if_done(Task& task) {
  if (task.sidecar != nullptr || task.state == TaskState::running) return;
  LocalWorker* worker = task.worker;
  pool_.recycle(tasks_.extract(task));
  if (worker != nullptr && worker->removed && worker->tasks.empty())
    events_.emplace_back(WorkerGone{workers_.erase(*worker)});
}

}  // namespace jobstream::bus
