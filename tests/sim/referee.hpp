#pragma once

#include <set>

#include "sidecar/core/core.hpp"
#include "tests/sim/world.hpp"

namespace jobstream::sim {

/// Watches what goes into and out of one life of a sidecar, and checks it against the protocol's promise.
/// Every result carries the number of the execution that made it, so each can be traced to its report.
class Referee {
 public:
  Referee(const core::Core& core, Millis tombstone_lifetime) : core_(core), tombstone_lifetime_(tombstone_lifetime) {}

  void before_request(std::string_view body);
  void after_request(std::string_view body) const;
  void on_events(const codec::Incoming& message);
  void on_push(const std::string& topic, std::string_view body);
  /// Every job that is owed a final event is still somewhere.
  void check_nothing_lost() const;
  /// No job that was cancelled, and not offered since, has a good lease.
  void check_cancels();

 private:
  void before_reports(const core::Gateway& gateway, const codec::Request& request);

  const core::Core& core_;
  Millis tombstone_lifetime_;
  /// By broker name and key, when it was cancelled.
  std::map<std::pair<std::string, Key>, Instant> cancelled_at_;
  /// By broker epoch: offered, and no final event sent yet.
  std::map<std::string, std::set<Key>, std::less<>> open_keys_;
  std::map<std::string, std::uint64_t> last_seqs_;
  std::set<std::uint64_t> pushed_leases_;
  /// Revoked or reported, as seen on the wire.
  std::set<std::uint64_t> dead_leases_;
  /// The executions whose report came with a good lease, with their job's key.
  std::multimap<std::uint64_t, Key> honest_executions_;
};

}  // namespace jobstream::sim
