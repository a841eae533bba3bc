#pragma once

#include "sidecar/core/model/clock.hpp"
#include "sidecar/core/queues/concurrency_keys.hpp"
#include "sidecar/core/workers/registry.hpp"

namespace jobstream::core {

/// Owns the leases, with their slots and their deadlines. What a lease's end means for its job is for Lifecycle.
class Leases {
 public:
  Leases(const Clock& clock, Backlog& backlog, ConcurrencyKeys& keys, Registry& registry, std::uint64_t first_id)
      : clock_(clock), backlog_(backlog), keys_(keys), registry_(registry), next_id_(first_id) {}

  /// Takes one of the worker's slots for the job.
  Lease& grant(Worker& worker, std::uint16_t tenant_index, Job& job, Millis duration);
  /// Follows a job whose record has moved or has been offered again.
  void rebind(Lease& lease, Job& job);
  static void note_push(Lease& lease, std::uint64_t seq) { lease.push_seq = seq; }
  static void backdate(Lease& lease, Millis ran) { lease.started_at -= ran; }
  void extend(Lease& lease, Millis duration);
  void rest(Stream& stream, std::uint32_t bounces) { registry_.rest(stream, bounces, clock_.now()); }

  /// Parts the lease from its job. The slot stays taken until the gateway reports it.
  void revoke(Lease& lease);
  /// Frees the slot and destroys the lease.
  void erase(Lease& lease);

  /// How long its job is held if its gateway's session breaks now.
  [[nodiscard]] Millis hold_for(const Lease& lease) const {
    return codec::hold_for(lease.provenance.profile->properties, lease.worker->reclaim_grows,
                           clock_.since(lease.started_at), lease.worker->gateway->timeout);
  }
  [[nodiscard]] Lease* next_to_expire() {
    return deadlines_.empty() ? nullptr : &deadlines_.begin()->second.leases.front();
  }
  [[nodiscard]] Instant next_deadline() const { return deadlines_.empty() ? never : deadlines_.begin()->first; }

 private:
  void part_from_job(Lease& lease);
  void clear_deadline(Lease& lease);

  const Clock& clock_;
  Backlog& backlog_;
  ConcurrencyKeys& keys_;
  Registry& registry_;
  std::map<Instant, DeadlineGroup> deadlines_;
  Pool pool_;
  std::uint64_t next_id_;
};

}  // namespace jobstream::core
