#pragma once

#include "bus/runtime/broker_engine.hpp"

namespace jobstream::bus {

/// The callback API, as one consumer of an engine's events. It polls them on the I/O thread, without the lock. Notices
/// run there, and outcomes go on to a thread where a slow callback costs no heartbeat.
class BrokerCallbacks {
 public:
  explicit BrokerCallbacks(GatewayStreamer::Options options);
  BrokerCallbacks(const BrokerCallbacks&) = delete;
  BrokerCallbacks& operator=(const BrokerCallbacks&) = delete;
  ~BrokerCallbacks() { stop(); }

  [[nodiscard]] BrokerEngine& engine() { return engine_; }

  // These are the engine's, except that a callback never waits for itself.
  Admission offer(const Offer& offer, std::optional<std::uint64_t> stream, bool wait_for_room);
  bool wait_until_idle(Millis timeout);
  void close();
  void wait_until_closed();

  /// Closes, and ends the threads.
  void stop();

 private:
  Instant consume_events();
  void deliver_outcomes(int ready_fd);
  [[nodiscard]] bool on_delivery_thread() const { return std::this_thread::get_id() == delivery_thread_id_; }

  std::function<void(const Notice&)> on_notice_;
  std::function<void(const Outcome&)> on_outcome_;
  /// An empty batch ends the delivery thread.
  EventQueue<Outcomes> deliveries_;
  BrokerEngine engine_;
  std::thread::id delivery_thread_id_;
  std::thread delivery_thread_;
};

}  // namespace jobstream::bus
