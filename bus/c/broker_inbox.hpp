#pragma once

#include "bus/runtime/broker_loop.hpp"

namespace jobstream::c {

/// One broker's events, singly, so that a poll can take any number of them. An emptied Batch follows its contents, for
/// the engine to hear when they have been delivered. A notice that ends the session comes after the last outcome.
using BrokerItem = std::variant<Outcome, bus::Progress, Control, bus::Batch, Notice>;
using BrokerInbox = bus::EventQueue<BrokerItem>;

inline bool ends_session(const Notice& notice) {
  return notice.kind == Notice::Kind::failed || notice.kind == Notice::Kind::closed;
}

/// Starts a loop whose engines each have a BrokerInbox as their context. Without a connection, it is for a group.
std::shared_ptr<bus::BrokerLoop> start_loop(const Connection* connection);

}  // namespace jobstream::c
