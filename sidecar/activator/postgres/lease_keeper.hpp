#pragma once

#include "sidecar/activator/postgres/context.hpp"
#include "sidecar/activator/postgres/waiting.hpp"

namespace jobstream::postgres {

/// Renews the pod's lease while its sidecar is there, and passes on the partitions and controls that it hears of.
/// It has a connection of its own, so that no slow read or write can cost the lease.
class LeaseKeeper {
 public:
  LeaseKeeper(Context& context, Database& database) : context_(context), database_(database) {}

  /// Throws SchemaError if the schema changes, and Error if the sidecar refuses the pod.
  void run(const StopFlag& stop);
  /// Hands the partitions over now. If it cannot, they move when the lease ends.
  void leave();

 private:
  void renew();
  void publish(Terms held);

  Context& context_;
  Database& database_;
  /// Until then, gateways may not have found this pod's sidecar.
  Instant joins_at_ = now() + context_.options.join_delay;
  std::string controls_digest_;
};

}  // namespace jobstream::postgres
