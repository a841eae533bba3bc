#pragma once

#include "codec/base/keyed_table.hpp"
#include "sidecar/core/model/worker.hpp"

namespace jobstream::core {

class Job;
struct ConcurrencyKey;
struct DeadlineGroup;

/// One slot of a worker, from a push or a reclaim until the gateway reports it. The class Leases owns it.
struct Lease : TableHook {
  [[nodiscard]] codec::KeyView key() const { return {id}; }
  [[nodiscard]] bool is_revoked() const { return job == nullptr; }

  std::uint64_t id = 0;
  Worker* worker = nullptr;
  /// Both are null once it is revoked.
  Job* job = nullptr;
  DeadlineGroup* deadline_group = nullptr;
  /// It counts towards this key's limit, also once it is revoked.
  ConcurrencyKey* concurrency_key = nullptr;
  Provenance provenance{};
  Instant started_at{};
  Instant deadline{};
  /// The `seq` of the message that pushed it, or 0 if it was reclaimed.
  std::uint64_t push_seq = 0;
  /// It counts in its gateway's `last_attempts_running`.
  bool is_last_attempt = false;
  ListHook in_deadline_group{};
};

/// The leases whose deadline falls in one millisecond.
struct DeadlineGroup {
  LinkedList<Lease, &Lease::in_deadline_group> leases;
};

}  // namespace jobstream::core
