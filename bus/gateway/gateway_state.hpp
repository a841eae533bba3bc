#pragma once

#include <boost/core/null_deleter.hpp>
#include <list>
#include <map>

#include "bus/gateway/gateway_session.hpp"
#include "codec/base/spares.hpp"

namespace jobstream::bus {

/// A gateway without sockets or threads: its workers, its sessions, and the one capacity that they share.
///
/// Every sidecar is told a worker's whole capacity, so that one busy broker can use it all. What several push beyond it
/// waits here in one line, with its leases kept alive, and a worker that stays full is paused at all of them.
class GatewayState {
 public:
  using Workers = std::map<std::string, std::shared_ptr<LocalWorker>, std::less<>>;

  GatewaySession& add_session(Session::Setup setup) { return sessions_.emplace_back(std::move(setup), *this); }
  [[nodiscard]] std::list<GatewaySession>& sessions() { return sessions_; }

  /// These throw std::invalid_argument.
  std::string add_worker(Worker worker, Gateway::Handler handler);
  void set_capacity(std::string_view worker_id, std::uint32_t capacity, Instant now);
  void remove_worker(std::string_view worker_id);
  [[nodiscard]] const Workers& workers() const { return workers_; }

  /// For a running task. `result` is MessagePack, or empty. Returns false if the task has been reported already.
  bool report(Task& task, codec::Op op, std::string_view result, std::unique_ptr<Failure> failure, Instant now);

  void advance(Instant now);
  void flush(Instant now);
  [[nodiscard]] Instant next_due() const;

  /// For the owner to take: tasks to hand to their handlers, and running tasks whose work is to stop.
  std::vector<TaskRef> started;
  std::vector<TaskRef> stopped;

  // For the sessions.
  void prefetch_worker(std::string_view id) const { prefetch(index_.guess({0, id})); }
  TaskRef make_task(const codec::PushGroup& group, const codec::PushedJob& job);
  /// Starts the task, or puts it in line.
  void admit(Task& task, Instant now);
  /// Releases a task that has not started.
  void turn_away(Task& task);
  void revoke(Task& task);
  /// Takes the reference of a session that is done with the task.
  void dispose(TaskRef task);

 private:
  LocalWorker& live_worker(std::string_view id);
  void announce(const LocalWorker& worker);
  void start_waiting(LocalWorker& worker, Instant now);
  void start(Task& task, Instant now);
  void attend_to(LocalWorker& worker, Instant now);
  void schedule(LocalWorker& worker);
  void erase_if_done(LocalWorker& worker);

  Workers workers_;
  /// Stands in for a worker that was removed while a job was on its way to it.
  std::shared_ptr<LocalWorker> nobody_;
  /// The same workers, for a push to find among thousands.
  KeyedTable<LocalWorker, boost::null_deleter> index_;
  LocalWorker* last_worker_ = nullptr;
  SortedList<LocalWorker, &LocalWorker::by_due, &LocalWorker::due_at> due_;
  /// Finished tasks, whose buffers the next ones reuse.
  Spares<TaskRef> spare_;
  std::uint64_t workers_added_ = 0;
  std::list<GatewaySession> sessions_;
};

}  // namespace jobstream::bus
