#pragma once

#include <functional>

#include "codec/messages/replies.hpp"
#include "sidecar/core/leases.hpp"
#include "sidecar/core/remnants.hpp"

namespace jobstream::core {

/// Takes each job from its offer to its one final event. scheduler.cpp has the ordinary life of a job, and
/// recovery.cpp what becomes of it when a lease, a session or the sidecar ends.
class Scheduler {
 public:
  struct Parts {
    const Limits& limits;
    const Clock& clock;
    JobMemory& memory;
    Backlog& backlog;
    Leases& leases;
    Remnants& remnants;
    Outbox& outbox;
  };

  explicit Scheduler(const Parts& parts);

  void offer(Broker& broker, const codec::List<codec::OfferedJob>& offers);
  void cancel(Broker& broker, const codec::List<codec::KeyView>& keys);
  /// `op` is complete, fail, release or extend.
  codec::Stale report(Gateway& gateway, codec::Op op, const codec::List<codec::Report>& reports);
  codec::Reclaimed reclaim(Gateway& gateway, std::string_view worker_id, const codec::List<codec::Claim>& claims);

  void gateway_ended(Gateway& gateway, codec::Ending ending);
  void broker_ended(Broker& broker, codec::Ending ending);

  /// Brings memory back under its limit, then gives waiting jobs to free workers. Every change ends with this.
  void settle();
  /// Acts on the deadlines, holds and retentions that have run out.
  void expire();
  [[nodiscard]] Instant next_expiry() const;

  void start_draining() { draining_ = true; }
  /// Gives back the broker's waiting jobs, or all of them.
  void return_for_drain(Broker& broker, bool running_too);
  [[nodiscard]] bool draining() const { return draining_; }

  /// Called for each job pushed, if set.
  std::function<void(const Lease&)> on_push;

 private:
  void offer(Broker& broker, const codec::OfferedJob& offer);
  void offer_to_stream(Job& job, std::uint64_t stream_number);
  void finish(Lease& lease, codec::Op op, const codec::Report& report);
  /// Puts the job in line, or on hold until then.
  void wait(Job& job, Instant held_until = {});
  void give_back(Job& job, codec::Returned reason);
  void tell_returned(Broker& broker, codec::KeyView key, codec::Returned reason);
  bool make_room(std::size_t more_bytes = 0);
  void dispatch();
  bool dispatch_one(Queue& queue);
  void activate(Job& job, Seat& seat);
  [[nodiscard]] bool on_last_attempt(const Job& job) const;

  /// Whether the offer found a kept result, which has then answered it.
  bool settle_remnant(Broker& broker, const codec::OfferedJob& offer, Remnant*& remnant);
  void take_over(Job& job, Remnant& unmatched);
  std::optional<std::uint64_t> reclaim(Worker& worker, const codec::Claim& claim);
  /// Unties the lease from its job or remnant because it ended without a result.
  void lose(Lease& lease, codec::Ending ending);
  void forget(Remnant& remnant);
  void end_hold(Remnant& hold);
  void drop_hold(const Job& job);

  const Limits& limits_;
  const Clock& clock_;
  JobMemory& memory_;
  Backlog& backlog_;
  Leases& leases_;
  Remnants& remnants_;
  Outbox& outbox_;
  Instant reclaim_window_end_;
  bool draining_ = false;
};

}  // namespace jobstream::core
