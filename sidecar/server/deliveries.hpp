#pragma once

#include <map>

#include "bus/zmq/server_sockets.hpp"
#include "sidecar/core/core.hpp"

namespace jobstream::server {

/// Whether results have reached their brokers, which a drain must know. It follows them through libzmq's and the
/// kernel's buffers, which an exit would discard, also after their broker's session has timed out.
class Deliveries {
 public:
  void on_results_sent(const core::Broker& broker);
  /// Call it at each turn of a drain.
  void note_unconfirmed(const core::Core& core);
  /// Forgets the brokers that have confirmed all, and those whose connection has taken everything or has closed.
  void update(const core::Core& core, bus::ServerSockets& sockets);

  [[nodiscard]] bool any_in_transit() const { return !recipients_by_session_.empty(); }
  /// For the end of a drain: logs the results that have not reached their brokers, and returns whether the drain has
  /// failed. Results that their gateways keep fail it only if the drain has waited in vain for their confirmation.
  [[nodiscard]] bool report_undelivered(const core::Core& core, std::size_t unsent_results) const;

 private:
  struct Recipient {
    std::string name;
    std::string routing_id;
    int fd = -1;
  };

  [[nodiscard]] bool report_kept_results(const core::BrokerRecord& broker, Instant now) const;

  std::map<std::string, Recipient> recipients_by_session_;
  /// By the broker's full name, so that an entry outlasts its session.
  std::map<std::string, Instant> unconfirmed_since_;
};

}  // namespace jobstream::server
