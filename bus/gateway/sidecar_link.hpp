#pragma once

#include <map>

#include "bus/gateway/refused_workers.hpp"
#include "bus/gateway/task_table.hpp"
#include "bus/session/session.hpp"

namespace jobstream::bus {

/// A gateway's dealings with one address. Each new session registers the workers, reclaims the tasks, and only then
/// subscribes.
///
/// sidecar_link.cpp has the link's life and what the sidecar pushes, and link_requests.cpp what the gateway sends.
class SidecarLink : public Session {
 public:
  /// Decides what takes a view of all sidecars.
  class Overseer {
   public:
    /// Before the session's first request.
    virtual void on_open(SidecarLink& link, Instant now) = 0;
    virtual void on_roster(SidecarLink& link, const codec::Roster& roster) = 0;
    virtual void on_announcements(SidecarLink& link, std::span<const codec::Announcement> announcements) = 0;
    /// The link has only kept results left.
    virtual void on_over(SidecarLink& link, Instant now) = 0;

    [[nodiscard]] virtual codec::Term highest_term(std::string_view broker) const = 0;
    [[nodiscard]] bool is_deposed(std::string_view broker, codec::Term term) const {
      return term != codec::no_term && term < highest_term(broker);
    }
    /// False while more tasks may turn out to be this sidecar's.
    [[nodiscard]] virtual bool may_answer(const SidecarLink& link) const = 0;
    [[nodiscard]] virtual std::optional<codec::Roster> roster_to_show(const SidecarLink& link,
                                                                      std::string_view broker) const = 0;
    /// Whether another link has a session with the same sidecar, which a new one would replace.
    [[nodiscard]] virtual bool has_open_twin(const SidecarLink& link) const = 0;

   protected:
    ~Overseer() = default;
  };

  SidecarLink(Setup setup, const Workers& workers, TaskTable& table, Overseer& overseer)
      : Session(std::move(setup)), workers_(workers), table_(table), overseer_(overseer) {}

  [[nodiscard]] SidecarTasks& tasks() { return tasks_; }
  [[nodiscard]] const SidecarTasks& tasks() const { return tasks_; }

  /// Tells the sidecar of the worker's capacity, or of its removal.
  void announce(Workers::Ref worker);
  /// Tells the sidecar, in this session or a later one, that the broker has this term elsewhere.
  void depose(std::string_view broker, codec::Term term);
  /// Another link has opened a session with the same sidecar.
  void give_way() { reconnect("replaced", "another address leads to the same sidecar"); }
  /// No more jobs are taken from this sidecar while its brokers have this much to confirm.
  void set_result_share(std::size_t limit_bytes) { result_share_bytes_ = limit_bytes; }

  /// Takes no more jobs, and leaves once all are reported and confirmed, or at the deadline.
  void close(Instant deadline);
  /// Undoes close(). Returns false if it is too late for that.
  bool reopen();
  [[nodiscard]] bool has_close_deadline() const { return close_deadline_ != never; }
  /// A closing link that lingers stays until its deadline, even with nothing to do.
  void set_lingers(bool lingers) { lingers_ = lingers; }
  /// Its address comes from a name, and may pass to another sidecar.
  void set_discovered(bool discovered) { discovered_ = discovered; }

  [[nodiscard]] bool is_discovered() const { return discovered_; }
  [[nodiscard]] bool is_closing() const { return tasks_.closing; }
  /// The sidecar knows every worker as it is now, and jobs from it are welcome.
  [[nodiscard]] bool takes_jobs() const {
    return is_open() && subscribed_ && worker_requests_.empty() && !is_closing() && !pushes_back_;
  }
  [[nodiscard]] Instant next_due() const override;

 private:
  /// A request that acts on a worker. They go in order.
  struct WorkerRequest {
    enum class Kind : std::uint8_t { announce, register_to_reclaim, reclaim };

    Kind kind = Kind::announce;
    Workers::Ref worker;
    std::deque<TaskId> claims{};
  };

  /// Pushes and replies come by different sockets, so word of a lease can overtake the reply that it follows from.
  struct EarlyWord {
    [[nodiscard]] bool empty() const {
      return revoked.empty() && std::ranges::all_of(results, &std::vector<std::uint64_t>::empty);
    }

    /// It can be understood once so many claims and reports are answered.
    std::uint64_t requests = 0;
    codec::LeasesByState results{};
    std::vector<std::uint64_t> revoked{};
  };

  /// A result that the link had when it gave up.
  struct Undelivered {
    Key key;
    /// The request that carries it, whose reply may still come, or 0.
    std::uint64_t report_batch = 0;
  };

  using Deposals = std::map<std::string, codec::Term, std::less<>>;

  void complete_hello(codec::Hello& hello) const override;
  [[nodiscard]] bool may_dial() const override { return !overseer_.has_open_twin(*this); }
  [[nodiscard]] std::optional<Millis> shortest_hold_left() const override;
  void on_open() override;
  void on_lost() override;
  void on_over() override;
  void on_push(const codec::Push& push) override;
  void on_timer() override;

  void take_jobs(const codec::Push& push);
  void revoke(std::vector<std::uint64_t> leases);
  void on_lease_request_answered();
  void announce_all();
  void update_push_back();
  [[nodiscard]] bool has_reports_under_way() const;
  [[nodiscard]] Instant give_up_at() const;
  void tell_of_waiting_results();
  /// Notes the results that no sidecar has taken, and lets go of every unfinished task.
  void abandon_unfinished();

  void write_requests() override;
  /// Null unless the task is still this sidecar's.
  [[nodiscard]] Task* find_own(TaskId id) const;
  void write_deposals();
  void write_stray_releases();
  void queue_claims();
  void queue_reclaim(const Workers::Ref& worker, std::deque<TaskId> claims);
  void retry_refused(const RefusedWorkers::Entry& refused);
  void write_worker_request();
  void write_registration(const Workers::Ref& worker, bool registered);
  void on_registered(const Workers::Ref& worker, const codec::Incoming& reply);
  void write_claims(WorkerRequest& reclaim);
  void on_reclaimed(std::string_view worker_id, const std::vector<TaskId>& claimed, const codec::Incoming& reply);
  void write_answers();
  void write_extensions();
  /// When progress is to be sent without a report. It leaves the other requests room, by waiting for its last reply.
  [[nodiscard]] Instant progress_due_at() const;
  void write_progress(Instant due_by);
  void write_last_progress();
  void write_reports(codec::Op op, TaskQueue& queue);
  /// Counts a request with reports, and returns whether enough have come shortly before it.
  bool continues_streak();
  void on_reported(std::uint64_t batch, const codec::Incoming& reply);
  void write_departure();

  const Workers& workers_;
  TaskTable& table_;
  Overseer& overseer_;
  SidecarTasks tasks_;
  bool discovered_ = false;
  Deposals unsent_deposals_;
  Deposals unanswered_deposals_;
  std::size_t result_share_bytes_ = Gateway::default_result_memory_bytes;
  bool pushes_back_ = false;
  /// Kept to reuse its vectors.
  codec::Reported reported_;
  Instant last_report_at_;
  std::size_t report_streak_ = 0;

  // These start anew with each session.
  std::deque<WorkerRequest> worker_requests_;
  RefusedWorkers refused_workers_;
  std::size_t worker_requests_unanswered_ = 0;
  std::size_t report_batches_unanswered_ = 0;
  std::size_t progress_batches_unanswered_ = 0;
  /// They count claims and reports.
  std::uint64_t lease_requests_sent_ = 0;
  std::uint64_t lease_requests_answered_ = 0;
  std::deque<EarlyWord> early_words_;
  std::deque<codec::Announcement> unanswered_calls_;
  bool subscribed_ = false;
  bool is_namespace_closed_ = false;

  Instant close_deadline_ = never;
  bool lingers_ = false;
  bool departure_sent_ = false;
  std::size_t departures_unanswered_ = 0;
  /// No job comes after this message.
  std::uint64_t final_seq_ = 0;
  /// How many waiting results the application was last told of, and when to count them again.
  std::size_t results_told_ = 0;
  Instant tell_results_at_;
  std::vector<Undelivered> undelivered_;
};

}  // namespace jobstream::bus
