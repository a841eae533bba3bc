// A result from the sidecar's answer until its broker has stored it.
#include "bus/gateway/task_table.hpp"
#include "codec/base/marks.hpp"

namespace jobstream::bus {
namespace {

/// Goes through a list of leases that is in the order of the request.
class LeaseCursor {
 public:
  LeaseCursor(std::span<const std::uint64_t> leases, const SidecarTasks& sidecar)
      : rest_(leases), moved_(sidecar.moved_reports) {}

  bool take(std::uint64_t lease) {
    while (!rest_.empty() && rest_.front() != lease && moved_.contains(rest_.front())) rest_ = rest_.subspan(1);
    if (rest_.empty() || rest_.front() != lease) return false;
    rest_ = rest_.subspan(1);
    return true;
  }

 private:
  std::span<const std::uint64_t> rest_;
  const std::set<std::uint64_t>& moved_;
};

Task* find_rechecked(const SidecarTasks& sidecar, std::uint64_t lease) {
  const auto entry = sidecar.rechecked.find(lease);
  if (entry == sidecar.rechecked.end()) return nullptr;
  mark<"word of a result overtakes its recheck">();
  return entry->second;
}

}  // namespace

[[gnu::flatten]] void TaskTable::on_reports_answered(SidecarTasks& sidecar, std::uint64_t batch,
                                                     const codec::Reported& reported, Instant now) {
  LeaseCursor unconfirmed(reported.unconfirmed, sidecar);
  LeaseCursor kept(reported.kept, sidecar);
  LeaseCursor stale(reported.stale, sidecar);
  TaskQueue& reports = sidecar.unanswered_reports;
  while (!reports.empty() && reports.front().report_batch <= batch) {
    Task& task = reports.front();
    prefetch_after(task);
    if (unconfirmed.take(task.lease)) {
      hand_over(task, Keeping::unconfirmed, now);
    } else if (kept.take(task.lease)) {
      hand_over(task, Keeping::spare, now);
    } else {
      if (!stale.take(task.lease) && !task.is_given_back()) task.fate = Fate::unknown;
      detach(task);
    }
  }
  if (reports.empty()) sidecar.moved_reports.clear();
}

void TaskTable::hand_over(Task& task, Keeping keeping, Instant now) {
  if (task.reported_as == 0) {
    // Spare results are most needed just after their broker's crash, when the rest of its jobs still finish.
    const std::size_t share = keeping == Keeping::spare ? 2 : 1;
    while (!spares_.empty() && (kept_bytes_ + task.kept_bytes()) / share > result_memory_bytes_) {
      mark<"a spare result gives way">();
      drop_result(spares_.front());
    }
  }
  auto owned = tasks_.extract(task);
  task.in_queue.unlink();
  task.report_batch = 0;
  task.state = TaskState::handed_over;
  task.fate = Fate::unknown;
  task.sidecar->handed_over.insert(std::move(owned));
  const bool was_kept = task.keeping != Keeping::no;
  keeping == Keeping::spare ? make_spare(task, now) : set_keeping(task, keeping);
  if (!was_kept) erase_if_unused(*task.worker);
}

void TaskTable::recheck(Task& task) {
  move(task, *task.sidecar);
  task.sidecar->rechecked[task.reported_as] = &task;
}

void TaskTable::make_spare(Task& task, Instant now) {
  if (task.keeping == Keeping::spare) return;
  set_keeping(task, Keeping::spare);
  task.spare_until = now + codec::spare_result_lifetime;
  spares_.push_back(task);
}

void TaskTable::set_keeping(Task& task, Keeping keeping) {
  const Keeping before = std::exchange(task.keeping, keeping);
  if (before == keeping) return;
  SidecarTasks& sidecar = *task.sidecar;
  const std::size_t size_bytes = task.kept_bytes();
  if (before == Keeping::unconfirmed) sidecar.unconfirmed_bytes -= size_bytes;
  if (keeping == Keeping::unconfirmed) sidecar.unconfirmed_bytes += size_bytes;
  task.in_spares.unlink();
  if (before != Keeping::no && keeping != Keeping::no) return;

  const bool is_kept = keeping != Keeping::no;
  kept_bytes_ = is_kept ? kept_bytes_ + size_bytes : kept_bytes_ - size_bytes;
  task.in_sidecar.unlink();
  task.in_worker.unlink();
  (is_kept ? sidecar.kept : sidecar.unfinished).push_back(task);
  (is_kept ? task.worker->kept : task.worker->tasks).push_back(task);
}

[[gnu::flatten]] codec::LeasesByState TaskTable::on_result_states(SidecarTasks& sidecar,
                                                                  const codec::LeasesByState& results, Instant now) {
  codec::LeasesByState unknown;
  for (std::size_t state = 0; state < results.size(); ++state) {
    const std::vector<std::uint64_t>& leases = results[state];
    const auto word = static_cast<codec::ResultState>(state);
    // For a task that is being rechecked, `kept` must wait for the reply, which would undo it.
    const bool is_final = word != codec::ResultState::kept;
    for (std::size_t index = 0; index < leases.size(); ++index) {
      if (index + prefetch_distance < leases.size())
        prefetch(sidecar.handed_over.first_in_bucket({leases[index + prefetch_distance]}));
      Task* task = sidecar.handed_over.find({leases[index]});
      if (task == nullptr && is_final) task = find_rechecked(sidecar, leases[index]);
      task != nullptr ? on_result_state(*task, word, now) : unknown[state].push_back(leases[index]);
    }
  }
  return unknown;
}

void TaskTable::on_result_state(Task& task, codec::ResultState state, Instant now) {
  using codec::ResultState;
  if (state == ResultState::kept) return make_spare(task, now);
  if (state == ResultState::stored) task.fate = Fate::stored;
  // An earlier leader may have stored what this one no longer wants.
  if (state == ResultState::superseded && task.reported_as == 0) task.fate = Fate::superseded;
  drop_result(task);
}

void TaskTable::drop_result(Task& task) {
  if (task.has_listener) events_.emplace_back(TaskSettled{task.id, task.fate});
  task.sidecar->end_recheck(task);
  kept_bytes_ -= task.kept_bytes();
  if (task.keeping == Keeping::unconfirmed) task.sidecar->unconfirmed_bytes -= task.kept_bytes();
  LocalWorker& worker = *task.worker;
  pool_.recycle((task.state == TaskState::handed_over ? task.sidecar->handed_over : tasks_).extract(task));
  if (worker.is_stand_in) erase_if_unused(worker);
}

void TaskTable::drop_results(SidecarTasks& sidecar) {
  while (!sidecar.kept.empty()) drop_result(sidecar.kept.front());
}

}  // namespace jobstream::bus
