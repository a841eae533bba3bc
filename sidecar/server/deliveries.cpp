#include "sidecar/server/deliveries.hpp"

#include "sidecar/server/log.hpp"

namespace jobstream::server {
namespace {

using log::Level;

/// A result that arrives as a drain times out cannot be confirmed in time, even by a sound broker.
constexpr Millis confirmation_patience{250};

std::string full_name(const core::Namespace& space, std::string_view broker) {
  return fmt::format("{}/{}", space.name, broker);
}

bool has_confirmed_all(const core::Session* broker) {
  return broker != nullptr && broker->features.confirmations &&
         static_cast<const core::Broker*>(broker)->receipts.empty();
}

}  // namespace

void Deliveries::on_results_sent(const core::Broker& broker) {
  const auto [entry, is_new] = recipients_by_session_.try_emplace(broker.token);
  if (is_new) entry->second = {full_name(*broker.space, broker.name), broker.envelope.front()};
  entry->second.fd = static_cast<int>(broker.connection);
}

void Deliveries::note_unconfirmed(const core::Core& core) {
  for (const auto& [space_name, space] : core.namespaces()) {
    for (const auto& [name, broker] : space.brokers) {
      if (!broker->receipts.empty()) {
        unconfirmed_since_.try_emplace(full_name(space, name), core.clock().now());
      } else if (!unconfirmed_since_.empty()) {
        unconfirmed_since_.erase(full_name(space, name));
      }
    }
  }
}

void Deliveries::update(const core::Core& core, bus::ServerSockets& sockets) {
  std::erase_if(recipients_by_session_, [&](const auto& entry) {
    const auto& [token, recipient] = entry;
    return has_confirmed_all(core.find_session(token)) || !sockets.has_undelivered(recipient.routing_id, recipient.fd);
  });
}

bool Deliveries::report_undelivered(const core::Core& core, std::size_t unsent_results) const {
  bool has_failed = any_in_transit() || unsent_results > 0;
  for (const auto& [token, recipient] : recipients_by_session_)
    log::write(Level::error, "broker {}: results are undelivered, because it has stopped reading", recipient.name);
  if (unsent_results > 0)
    log::write(Level::error, "undelivered results that did not fit their broker's connection: {}", unsent_results);
  for (const auto& [space_name, space] : core.namespaces()) {
    for (const auto& [name, broker] : space.broker_records)
      has_failed = report_kept_results(*broker, core.clock().now()) || has_failed;
  }
  return has_failed;
}

bool Deliveries::report_kept_results(const core::BrokerRecord& broker, Instant now) const {
  std::size_t copied = 0;
  std::size_t uncopied = 0;
  for (const core::Job& job : broker.jobs) {
    if (const core::KeptResult* result = job.result()) ++(result->reporter.lease != 0 ? copied : uncopied);
  }
  const std::string name = full_name(*broker.space, broker.name);
  if (copied > 0)
    log::write(Level::warn, "broker {}: undelivered or unconfirmed results that their gateways keep: {}", name, copied);
  if (uncopied > 0)
    log::write(Level::error, "broker {}: undelivered or unconfirmed results that no gateway keeps: {}", name, uncopied);
  const auto since = unconfirmed_since_.find(name);
  const bool is_overdue = since != unconfirmed_since_.end() && now - since->second > confirmation_patience;
  return uncopied > 0 || (copied > 0 && is_overdue);
}

}  // namespace jobstream::server
