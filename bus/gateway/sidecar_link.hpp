#pragma once

#include "bus/gateway/task_table.hpp"
#include "bus/session/session.hpp"

namespace jobstream::bus {

/// A gateway's dealings with one sidecar. Each new session registers the workers, reclaims the tasks, and only then
/// subscribes.
class SidecarLink : public Session {
 public:
  SidecarLink(Setup setup, const Workers& workers, TaskTable& table)
      : Session(std::move(setup)), workers_(workers), table_(table) {}

  /// Tells the sidecar of the worker's capacity, or of its removal.
  void announce(Workers::Ref worker);
  /// Takes no more jobs, and leaves once all are reported, or at the deadline.
  void close(Instant deadline);
  /// Undoes close(). Returns false if it is too late for that.
  bool reopen() { return !is_closing(); }
  /// Its address comes from a name, and may pass to another sidecar.
  void set_discovered(bool discovered) { discovered_ = discovered; }

  [[nodiscard]] bool is_closing() const { return tasks_.closing; }
  [[nodiscard]] Instant next_due() const override;

 private:
  /// A request that acts on a worker. They go in order.
  struct WorkerRequest {
    enum class Kind : std::uint8_t { announce, register_to_reclaim, reclaim };

    Kind kind = Kind::announce;
    Workers::Ref worker;
    std::deque<TaskId> claims{};
  };

  void on_open() override;
  void on_lost() override;
  void on_over() override;
  void on_push(const codec::Push& push) override;
  void on_timer() override;
  void write_requests() override;

  /// Null unless the task is still this sidecar's.
  [[nodiscard]] Task* find_own(TaskId id) const;
  void write_worker_request();
  void write_registration(const LocalWorker& worker, bool registered);
  void write_claims(WorkerRequest& reclaim);
  void on_reclaimed(const std::vector<TaskId>& claimed, const codec::Incoming& reply);
  void write_extensions();
  void write_reports(codec::Op op, TaskQueue& queue);
  void write_departure();

  const Workers& workers_;
  TaskTable& table_;
  SidecarTasks tasks_;
  std::deque<WorkerRequest> worker_requests_;
  std::size_t worker_requests_unanswered_ = 0;
  std::uint64_t last_report_batch_ = 0;
  std::size_t report_batches_unanswered_ = 0;
  bool subscribed_ = false;
  bool discovered_ = false;

  Instant close_deadline_ = never;
  bool departure_sent_ = false;
  /// No job comes after this message.
  std::optional<std::uint64_t> final_seq_;
};

}  // namespace jobstream::bus
