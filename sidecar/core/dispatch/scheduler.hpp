#pragma once

#include "codec/messages/replies.hpp"
#include "sidecar/core/controls/controls.hpp"
#include "sidecar/core/dispatch/placement.hpp"
#include "sidecar/core/jobs/lifecycle.hpp"

namespace jobstream::core {

/// Makes the choices: which offers there is room for, which job goes out next, and what gives way when memory is
/// short. Lifecycle carries them out.
class Scheduler {
 public:
  Scheduler(const Lifecycle::Parts& parts, Registry& registry, Controls& controls, Lifecycle& jobs)
      : limits_(parts.limits),
        clock_(parts.clock),
        memory_(parts.memory),
        backlog_(parts.backlog),
        keys_(parts.keys),
        registry_(registry),
        outbox_(parts.outbox),
        journal_(parts.journal),
        controls_(controls),
        jobs_(jobs) {}

  void offer(Broker& broker, const codec::OfferedJob& offer);
  /// Returns the new lease's number, if there is one.
  std::optional<std::uint64_t> reclaim(Worker& worker, const codec::Claim& claim);
  /// The jobs that pull() could push, by priority and then oldest first.
  [[nodiscard]] std::vector<const Job*> peek(const Worker& worker, std::uint32_t count) const;
  /// Pushes up to `count` waiting jobs to the worker, whatever its capacity.
  void pull(Worker& worker, std::uint32_t count);

  /// Brings memory back under its limit, then gives waiting jobs to free workers. Every change ends with this.
  void settle();
  /// Whether settle() would push a job now.
  [[nodiscard]] bool can_dispatch() const { return backlog_.any_dispatchable() && outbox_.has_push_room(); }

 private:
  /// The job that is to go out next and its worker, or null and the obstacle.
  struct Choice {
    Job* job = nullptr;
    Placement placement{};
  };

  void offer_to_stream(Job& job, std::uint64_t stream_number);
  /// For a job that runs already, or can start now. Returns false if there is no room.
  bool make_room(std::size_t more_bytes);
  [[nodiscard]] bool is_over_limit(std::size_t more_bytes) const {
    return memory_.total_bytes() + more_bytes > limits_.job_memory_bytes;
  }
  /// Null if no job waits.
  Job* next_to_shed();
  Job& shed_instead_of(Job& startable, std::size_t more_bytes);

  void dispatch();
  /// `queues` are of one type, in the order of their turns. It unmarks those of which no job can go.
  template <class Queues>
  Choice choose_among(const Queues& queues) const;
  [[nodiscard]] Choice choose_in(const Queue& queue) const;
  void start(Job& job, WorkerQueueLink& link);
  [[nodiscard]] Placement place(const Job& job, Stream* only_stream = nullptr) const {
    return find_placement(job, outbox_, clock_, only_stream);
  }

  const Limits& limits_;
  const Clock& clock_;
  const JobMemory& memory_;
  Backlog& backlog_;
  ConcurrencyKeys& keys_;
  Registry& registry_;
  const Outbox& outbox_;
  Journal& journal_;
  Controls& controls_;
  Lifecycle& jobs_;
};

}  // namespace jobstream::core
