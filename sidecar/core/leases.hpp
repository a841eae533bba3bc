#pragma once

#include "sidecar/core/clock.hpp"
#include "sidecar/core/outbox.hpp"
#include "sidecar/core/registry.hpp"

namespace jobstream::core {

/// Owns the leases: their slots, their deadlines and their ties to jobs.
class Leases {
 public:
  Leases(const Clock& clock, Backlog& backlog, Registry& registry, Outbox& outbox, std::uint64_t first_id)
      : clock_(clock), backlog_(backlog), registry_(registry), outbox_(outbox), next_id_(first_id) {}

  /// Takes one of the worker's slots. The caller ties the lease to a job or a remnant.
  Lease& grant(Worker& worker, std::uint16_t tenant_index, Millis duration);
  void extend(Lease& lease, Millis duration);

  /// Also tells a broker that asked for progress.
  void attach(Lease& lease, Job& job, bool last_attempt);
  Job& detach(Lease& lease);

  /// For a lease tied to nothing: tells the gateway to stop. The slot stays taken.
  void revoke(Lease& lease);
  /// For a lease tied to nothing: frees the slot and destroys the lease.
  void erase(Lease& lease);

  [[nodiscard]] Lease* next_to_expire() {
    return deadlines_.empty() ? nullptr : &deadlines_.begin()->second.leases.front();
  }
  [[nodiscard]] std::size_t running_jobs() const { return running_jobs_; }

 private:
  void stop_clock(Lease& lease);

  const Clock& clock_;
  Backlog& backlog_;
  Registry& registry_;
  Outbox& outbox_;
  std::map<Instant, Expiring> deadlines_;
  Spares<std::unique_ptr<Lease>> spare_;
  std::uint64_t next_id_;
  std::size_t running_jobs_ = 0;
};

}  // namespace jobstream::core
