#pragma once

#include <deque>

#include "bus/gateway/task.hpp"
#include "bus/session/session.hpp"
#include "codec/base/fifo.hpp"

namespace jobstream::bus {

class GatewayState;

/// A gateway's dealings with one sidecar. Each new session registers the workers, reclaims the tasks, and only then
/// subscribes. A task is held until the sidecar has answered its report.
class GatewaySession : public Session {
 public:
  GatewaySession(Setup setup, GatewayState& gateway) : Session(std::move(setup)), gateway_(gateway) {}
  ~GatewaySession() override;

  /// Tells the sidecar of the worker's capacity, or of its removal.
  void announce(std::shared_ptr<LocalWorker> worker);
  void queue_report(Task& task);
  void queue_extension(Task& task, Millis lease, Instant now);
  /// Takes no more jobs, and leaves once all are reported, or at the deadline.
  void wind_down(Instant deadline);

  [[nodiscard]] bool is_winding_down() const { return wind_down_deadline_ != never; }
  [[nodiscard]] bool has_full_batch() const { return queued_report_bytes_ >= codec::batch_bytes; }
  [[nodiscard]] Instant next_due() const override;

 private:
  /// A request that acts on a worker. They go in order.
  struct Step {
    enum class Kind : std::uint8_t { announce, register_to_reclaim, reclaim };

    Kind kind = Kind::announce;
    std::shared_ptr<LocalWorker> worker;
    std::deque<TaskRef> claims{};
  };

  void on_open() override;
  void on_lost() override;
  void on_over() override;
  void on_push(const codec::Push& push) override;
  void on_timer() override;
  void write_requests() override;

  void hold(const codec::PushGroup& group, const codec::PushedJob& job);
  void let_go(Task& task);
  /// Stops the task's work, and forgets it.
  void forsake(Task& task);
  void forsake_all();

  void write_step();
  void write_registration(const LocalWorker& worker, bool registered);
  void write_claims(Step& step);
  void on_reclaimed(const std::vector<TaskRef>& tasks, const codec::Incoming& reply);
  void write_extensions();
  void write_reports(codec::Op op, Fifo<TaskRef>& queue);
  void fail_as_too_large(Task& task, std::size_t size_bytes);
  void write_departure();

  GatewayState& gateway_;
  LinkedList<Task, &Task::in_session> tasks_;
  std::deque<Step> steps_;
  std::size_t steps_unanswered_ = 0;
  std::deque<TaskRef> extensions_;
  /// For complete, fail and release.
  std::array<Fifo<TaskRef>, 3> reports_;
  std::size_t queued_report_bytes_ = 0;
  std::size_t reports_unanswered_ = 0;
  bool subscribed_ = false;

  Instant wind_down_deadline_ = never;
  bool removal_sent_ = false;
  /// No job comes after this message.
  std::optional<std::uint64_t> final_seq_;
};

}  // namespace jobstream::bus
