#pragma once

#include "bus/broker/broker_session.hpp"
#include "bus/runtime/io_loop.hpp"

namespace jobstream::bus {

/// Joins a BrokerSession to its sockets, and delivers outcomes on a thread where a slow callback costs no heartbeat.
class BrokerEngine {
 public:
  explicit BrokerEngine(GatewayStreamer::Options options);
  BrokerEngine(const BrokerEngine&) = delete;
  BrokerEngine& operator=(const BrokerEngine&) = delete;
  ~BrokerEngine() { stop(); }

  Admission offer(const Offer& offer, std::optional<std::uint64_t> stream, bool wait_for_room);
  void cancel(const Key& key);
  std::string call(const std::function<codec::RequestDraft()>& draft, Millis timeout);
  bool wait_until_idle(Millis timeout);
  void close();
  void wait_until_closed();
  /// Closes, and ends the threads.
  void stop();

 private:
  Instant turn(Instant now);
  void flush_if_wanted();
  void deliver_outcomes();
  [[nodiscard]] bool on_delivery_thread() const { return std::this_thread::get_id() == delivery_thread_id_; }
  [[nodiscard]] bool is_idle() const {
    return session_->pending_count() == 0 && session_->outcomes.empty() && delivering_ == 0;
  }

  std::function<void(const Outcome&)> on_outcome_;
  IoLoop loop_;
  std::optional<BrokerSession> session_;
  std::condition_variable outcomes_ready_;
  std::condition_variable outcomes_delivered_;
  std::size_t delivering_ = 0;
  bool closing_ = false;
  bool stopping_ = false;
  std::thread::id delivery_thread_id_;
  std::thread delivery_thread_;
};

}  // namespace jobstream::bus
