#pragma once

#include "codec/messages/replies.hpp"
#include "sidecar/core/jobs/lifecycle.hpp"

namespace jobstream::core {

/// Makes the choices: which offers there is room for, which job goes out next, and what gives way when memory is
/// short. Lifecycle carries them out.
class Scheduler {
 public:
  Scheduler(const Limits& limits, const JobMemory& memory, Backlog& backlog, Registry& registry, const Outbox& outbox,
            Lifecycle& jobs)
      : limits_(limits), memory_(memory), backlog_(backlog), registry_(registry), outbox_(outbox), jobs_(jobs) {}

  void offer(Broker& broker, const codec::OfferedJob& offer);
  /// Returns the new lease's number, if there is one.
  std::optional<std::uint64_t> reclaim(Worker& worker, const codec::Claim& claim);
  /// The jobs that pull() could push, oldest first.
  [[nodiscard]] std::vector<const Job*> peek(const Worker& worker, std::uint32_t count) const;
  /// Pushes up to `count` waiting jobs to the worker, whatever its capacity.
  void pull(Worker& worker, std::uint32_t count);

  /// Brings memory back under its limit, then gives waiting jobs to free workers. Every change ends with this.
  void settle();
  /// Whether settle() would push a job now.
  [[nodiscard]] bool can_dispatch() const { return backlog_.any_dispatchable() && outbox_.has_push_room(); }

 private:
  void offer_to_stream(Job& job, std::uint64_t stream_number);
  /// For a job that runs already, or can start now. Returns false if there is no room.
  bool make_room(std::size_t more_bytes);
  [[nodiscard]] bool is_over_limit(std::size_t more_bytes) const {
    return memory_.total_bytes() + more_bytes > limits_.job_memory_bytes;
  }
  void dispatch();

  const Limits& limits_;
  const JobMemory& memory_;
  Backlog& backlog_;
  Registry& registry_;
  const Outbox& outbox_;
  Lifecycle& jobs_;
};

}  // namespace jobstream::core
