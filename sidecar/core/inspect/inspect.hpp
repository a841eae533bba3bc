// Read-only answers about a namespace.
#pragma once

#include "codec/messages/replies.hpp"
#include "sidecar/core/model/clock.hpp"
#include "sidecar/core/output/outbox.hpp"

namespace jobstream::core {

std::vector<codec::StreamView> find_workers(const Namespace& space, const codec::FindWorkers& query);
std::vector<codec::JobView> find_jobs(const Namespace& space, codec::KeyView key, const Outbox& outbox,
                                      const Clock& clock);
/// Tells a broker's new session which leases, results and holds remain under its name.
void describe_remembered(const BrokerRecord& broker, bool list_keys, codec::Welcome& welcome);

NamespaceSample sample_of(const Namespace& space, const Clock& clock);

/// Takes a namespace's status a slice at a time, so that jobs flow in between. What changes meanwhile may or may not
/// be in it.
class StatusWalk {
 public:
  StatusWalk(std::string space, codec::StatusWriter writer) : space_(std::move(space)), writer_(std::move(writer)) {}

  /// Returns the status once it is whole.
  std::optional<codec::Buffer> step(const Namespaces& namespaces, const Clock& clock);

 private:
  /// Returns whether it reached the last gateway's end.
  bool add_gateways(const Namespace& space, const Clock& clock);

  std::string space_;
  codec::StatusWriter writer_;
  /// Where the last slice stopped: a gateway's name and session, and the first stream still to come.
  std::string gateway_;
  std::uint64_t gateway_serial_ = 0;
  std::uint64_t next_stream_ = 0;
};

}  // namespace jobstream::core
