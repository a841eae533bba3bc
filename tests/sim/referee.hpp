#pragma once

#include <set>

#include "sidecar/core/core.hpp"
#include "tests/sim/world.hpp"

namespace jobstream::sim {

/// Watches what goes into and out of one life of a sidecar, and holds it to the protocol's promise.
/// Every result carries the number of the run that made it, so each can be traced to its report.
class Referee {
 public:
  explicit Referee(const core::Core& core) : core_(core) {}

  void before_request(std::string_view body);
  void on_activation(const core::Lease& lease) const;
  void on_events(const codec::Incoming& message);
  void on_push(const std::string& topic, std::string_view body);
  void on_session_end(const core::Session& session) { open_keys_.erase(session.epoch); }
  /// Every job that is owed a final event is still somewhere.
  void check_nothing_lost() const;

 private:
  void before_reports(const core::Gateway& gateway, const codec::Request& request);

  const core::Core& core_;
  /// By broker epoch: offered, and no final event sent yet.
  std::map<std::string, std::set<Key>, std::less<>> open_keys_;
  std::map<std::string, std::uint64_t> last_seqs_;
  std::set<std::uint64_t> pushed_leases_;
  /// Revoked or reported, as seen on the wire.
  std::set<std::uint64_t> dead_leases_;
  /// The runs whose report came with a good lease, with their job's key.
  std::multimap<std::uint64_t, Key> honest_runs_;
};

}  // namespace jobstream::sim
