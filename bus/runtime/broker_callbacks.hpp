#pragma once

#include "bus/runtime/broker_engine.hpp"

namespace jobstream::bus {

class BrokerCallbacks;

/// The callback API, as one consumer of a loop's events. It polls them after each turn, without the lock. Notices
/// run there, and outcomes on the delivery thread, where a slow callback costs no heartbeat. While that thread is idle,
/// it is the loop's guest.
class BrokerThreads {
 public:
  /// For a group.
  BrokerThreads() { start(); }
  /// For one streamer.
  explicit BrokerThreads(const Connection& connection) : loop_(connection) { start(); }
  BrokerThreads(const BrokerThreads&) = delete;
  BrokerThreads& operator=(const BrokerThreads&) = delete;
  ~BrokerThreads() { stop(); }

  [[nodiscard]] BrokerLoop& loop() { return loop_; }
  [[nodiscard]] bool on_delivery_thread() const { return std::this_thread::get_id() == delivery_thread_id_; }
  [[nodiscard]] bool in_callback() const { return on_delivery_thread() || loop_.on_io_thread(); }
  /// Whether the caller is a callback that another is about to follow.
  [[nodiscard]] bool has_more_to_deliver() const { return on_delivery_thread() && calls_left_ > 0; }
  void stop();

 private:
  struct Delivery {
    /// Null ends the delivery thread.
    BrokerCallbacks* recipient = nullptr;
    Batch batch;
  };

  void start();
  void consume_events();
  void deliver_batches();

  EventQueue<Delivery> deliveries_;
  BrokerLoop loop_;
  /// Of the batches that the delivery thread has taken, after the present call.
  std::size_t calls_left_ = 0;
  std::thread::id delivery_thread_id_;
  std::thread delivery_thread_;
};

/// One streamer's engine and callbacks.
class BrokerCallbacks {
 public:
  /// Without a group it starts threads of its own.
  BrokerCallbacks(std::shared_ptr<BrokerThreads> group, GatewayStreamer::Options options);

  [[nodiscard]] BrokerEngine& engine() { return engine_; }

  // These are the engine's, except that a callback never waits for itself.
  Admission offer(const Offer& offer, std::optional<std::uint64_t> stream, bool wait_for_room);
  void confirm(const Outcome& outcome) { engine_.confirm(outcome, threads_->has_more_to_deliver()); }
  bool wait_until_idle(Millis timeout);
  void close();
  void wait_until_closed();

  /// Closes, waits for the last callback, and ends the threads unless they are a group's. It must come before the
  /// destructor.
  void stop();

 private:
  friend class BrokerThreads;

  void deliver(const Outcome& outcome) const {
    if (on_outcome_) on_outcome_(outcome);
  }
  void deliver(const Progress& progress) const { on_progress_(progress.key, progress.value); }
  void deliver(const Control& control) const { on_control_(control); }

  std::function<void(const Notice&)> on_notice_;
  std::function<void(const Outcome&)> on_outcome_;
  std::function<void(const Control&)> on_control_;
  std::function<void(const Key&, const Variables&)> on_progress_;
  std::shared_ptr<BrokerThreads> threads_;
  BrokerEngine engine_;
};

}  // namespace jobstream::bus
