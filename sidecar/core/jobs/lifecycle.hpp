#pragma once

#include "sidecar/core/jobs/journal.hpp"
#include "sidecar/core/jobs/receipts.hpp"
#include "sidecar/core/output/outbox.hpp"
#include "sidecar/core/workers/leases.hpp"

namespace jobstream::core {

/// Where a reported result has gone.
enum class Handover : std::uint8_t {
  /// To a broker that does not confirm.
  delivered,
  unconfirmed,
  /// Its broker has not offered the job in its current session.
  kept,
};

/// Owns the jobs' records, and makes every transition between their states. Its callers say what happened, or what
/// they have chosen to do. Any call may move or destroy the record that it is given.
///
/// lifecycle.cpp has the transitions up to a result, and results.cpp those from there on. records.cpp has the
/// bookkeeping and the invariants that all of them go through, and events.cpp what else a broker is told.
class Lifecycle {
 public:
  struct Parts {
    const Limits& limits;
    const Clock& clock;
    JobMemory& memory;
    Backlog& backlog;
    ConcurrencyKeys& keys;
    Leases& leases;
    Outbox& outbox;
    Journal& journal;
  };

  Lifecycle(const Parts& parts, codec::RunId first_run);

  // What brokers do.

  static void broker_started(Broker& broker);
  /// `unsent` are the events that the session never got. The results among them are kept, as are unconfirmed ones.
  void broker_ended(Broker& broker, const std::vector<Message>& unsent);
  /// The name has no session, and has moved to another sidecar. What was known of its jobs here will be out of date if
  /// it comes back. Running ones stay, for their gateways to let go.
  void forget_idle(BrokerRecord& broker);
  /// The broker offers a key whose result it has not confirmed. The same run gets that result again, and any other
  /// confirms it.
  void reopen(Broker& broker, Receipt& receipt, const codec::OfferedJob& offer);
  /// Compares an offer with the record, which has none. The lease, result or hold of any other run ends here.
  /// The record stays where it is.
  void match(Job& record, const codec::OfferedJob& offer);
  /// Answers an offer with a finished job's result.
  void deliver(Job& job);
  /// Takes an offer, after match() if the key had a record. If the job is neither running, held nor exhausted, it is
  /// returned outside any queue, and the caller passes it to start(), give_back() or enqueue().
  Job* admit(Broker& broker, const codec::OfferedJob& offer, Job* record);
  void enqueue(Job& admitted) { enter(admitted, JobState::waiting); }
  /// Returns an offer that was never admitted.
  void refuse(Broker& broker, const codec::OfferedJob& offer, codec::Returned reason, bool unstarted = false);
  /// Whether the offer is for a run that an operator has cancelled.
  [[nodiscard]] static bool is_cancelled(const Job& record, const codec::OfferedJob& offer);
  void cancel(BrokerRecord& broker, codec::KeyView key);
  void confirm(Broker& broker, const codec::Confirmation& confirmation);

  // What operators do.

  /// Returns false if the job is not waiting, held or running.
  bool cancel_for_operator(BrokerRecord& broker, codec::KeyView key);

  // What gateways do.

  /// The lease must be good, and is destroyed.
  Handover finish(Lease& lease, codec::Event&& result);
  /// Ends a good lease without a result. One that passed its deadline is revoked, and any other is destroyed.
  void lose(Lease& lease, codec::Ending ending);
  /// Ends a good lease whose job never started. The job keeps its place, and spends no attempt.
  void decline(Lease& lease);
  /// The lease must be good.
  void note_progress(Lease& lease, std::string_view progress);
  /// Whether the sidecar still has the result that the claim was reported with. If so, the gateway will hear of it.
  bool reattach(const Gateway& gateway, const codec::Claim& claim);
  /// Returns the new lease, or null if the gateway must stop the job.
  Lease* reclaim(Worker& worker, const codec::Claim& claim);

  // What the sidecar chooses.

  /// Pushes a waiting job.
  void start(Job& job, WorkerQueueLink& link);
  /// Ends an offer as `full`, `draining` or `yielded`. The job is not over, so its lease, hold and lost leases stay.
  void give_back(Job& job, codec::Returned reason);
  /// Lets go of the jobs that only the roll call held.
  void roll_call_ended(const Broker& broker);
  /// From now on a job that would wait is given back.
  void start_draining() { draining_ = true; }
  /// Returns false if there is none.
  bool drop_oldest_result();
  /// Drops the oldest tombstones while there are too many.
  void trim_tombstones();
  /// For a namespace whose sessions have all ended.
  void forget_all(Namespace& space);

  /// Acts on the holds, results and tombstones that have run out.
  void on_timer();
  [[nodiscard]] Instant next_due() const;

  [[nodiscard]] bool is_draining() const { return draining_; }
  /// It has a lease, or lost one and is held for that gateway.
  [[nodiscard]] bool may_still_run(const Job& job) const;
  /// Oldest first.
  static std::vector<Job*> offered_jobs(const Broker& broker);
  /// What a record without an offer counts for, with a share for its timer and its broker's record.
  static std::size_t unoffered_cost_bytes(std::string_view broker, codec::KeyView key);

 private:
  using Timers = SortedList<JobTimer, &JobTimer::by_due, &JobTimer::due_at>;

  // A transition is leave(), then any changes to the record, then enter() or erase(). In between, the record is in no
  // queue, timer or count, and keeps its old state. These six go on from there to the state that suits the job.
  void wait(Job& job, Instant held_until = {});
  void pause(Job& job);
  void hold_for_roll_call(Job& job, Instant held_until);
  void withdraw(Job& job, Instant held_until);
  void keep(Job& job, KeptResult result);
  void close(Job& job, bool needs_tombstone);

  Handover hand_over(Broker& broker, codec::Event& result, const Provenance& provenance, Reporter reporter);
  /// Returns false if a gateway keeps the result and could not be told that it is stored.
  bool settle_receipt(Broker& broker, Receipt& receipt);
  void close_confirmed(BrokerRecord& broker, Job* job, const codec::Confirmation& confirmation);
  void keep_undelivered(Broker& broker, const std::vector<Message>& unsent);
  void keep_unconfirmed(Broker& broker, Receipt& receipt);
  /// Keeps a result whose job has been closed. Returns false if the key has moved on since.
  bool take_back(BrokerRecord& broker, codec::KeyView key, KeptResult result);
  void drop_result(Job& job, codec::ResultState state);
  void expire_oldest_result();
  void count_result(const Lease& lease, codec::EventKind kind);

  /// For a record without an offer. It stays where it is.
  void end_run(Job& record);
  void revoke_lease(Job& job);
  /// For a job that its worker hands back, and could be pushed again at once.
  void count_bounce(Job& job, Worker& worker);
  void tell_activated(const Lease& lease);
  void tell_progress(const Job& job);
  void tell_requeued(const Job& job, const Gateway& gateway, std::string_view reason);
  /// The final event of an offered job.
  void tell_returned(const Job& job, codec::Returned reason, bool unstarted = false);
  void tell_returned(Broker& broker, codec::KeyView key, codec::Returned reason, bool unstarted, codec::JobTimes times);
  [[nodiscard]] std::size_t max_tombstones_bytes() const { return std::max(limits_.job_memory_bytes / 16, mebibyte); }
  void set_lost_leases(Job& job, std::uint32_t count) const;
  Instant next_place_in_queue();

  static BrokerRecord& broker_record(Namespace& space, std::string_view name);
  static void erase_if_unused(BrokerRecord& broker);
  /// These three take and give a record that is between states.
  Job& create(BrokerRecord& broker, codec::KeyView key);
  Job& add_offer(BrokerRecord& broker, const codec::OfferedJob& offer, Job* record);
  Job& remove_offer(Job& job);
  Job& move_record(Job& from, Pooled<Job> to);
  void destroy(Job& job);
  /// These five are for a record that is between states too.
  void take_steering(Job& job, const codec::OfferedJob& offer);
  static JobExtras& extras_of(Job& job);
  void set_checkpoint(Job& job, std::string_view checkpoint);
  void send_to_back(Job& job);
  static void drop_extras(Job& job);
  /// Returns when its timer was due, if it had one, leaving a roll call aside.
  Instant leave(Job& job);
  void enter(Job& job, JobState state, Instant due_at = never);
  void erase(Job& job);
  void count(const Job& job, bool entering);
  static void check(const Job& job);

  const Limits& limits_;
  const Clock& clock_;
  JobMemory& memory_;
  Backlog& backlog_;
  ConcurrencyKeys& keys_;
  Leases& leases_;
  Outbox& outbox_;
  Journal& journal_;
  Receipts receipts_;
  Pool pool_{};
  Timers holds_;
  Timers results_;
  Timers tombstones_;
  Instant last_place_in_queue_;
  codec::RunId last_run_;
  bool draining_ = false;
};

}  // namespace jobstream::core
