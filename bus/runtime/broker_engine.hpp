#pragma once

#include <variant>

#include "bus/broker/broker_session.hpp"
#include "bus/runtime/event_queue.hpp"
#include "bus/runtime/io_loop.hpp"

namespace jobstream::bus {

using Outcomes = std::vector<Outcome>;
using BrokerEvent = std::variant<Outcomes, Notice>;

/// Joins a BrokerSession to its sockets and its I/O thread. It never calls the application: all that it has to say is
/// in events(). Every method may be called from any thread.
class BrokerEngine {
 public:
  /// What offer() does about a job that is over a limit.
  enum class WhenBusy : std::uint8_t { refuse, wait, accept };

  /// It does not use the options' callbacks.
  explicit BrokerEngine(const GatewayStreamer::Options& options);
  BrokerEngine(const BrokerEngine&) = delete;
  BrokerEngine& operator=(const BrokerEngine&) = delete;
  ~BrokerEngine() { stop(); }

  /// `after_turn` is for a consumer of the events that lives on the I/O thread.
  void start(IoLoop::AfterTurn after_turn = {});
  [[nodiscard]] EventQueue<BrokerEvent>& events() { return events_; }
  /// The application has dealt with these outcomes, which makes room for more offers.
  void on_delivered(Outcomes outcomes);

  Admission offer(const Offer& offer, std::optional<std::uint64_t> stream, WhenBusy when_busy);
  void cancel(const Key& key);
  void confirm(const Outcome& outcome);
  std::string call(const std::function<codec::RequestDraft()>& draft, Millis timeout);

  bool wait_until_idle(Millis timeout);
  void close();
  /// Returns once every outcome is delivered too. Throws Error if the client gave up before it was closed.
  void wait_until_closed();
  /// Ends the I/O thread.
  void stop() { loop_.stop(); }
  [[nodiscard]] bool on_io_thread() const { return loop_.on_own_thread(); }

 private:
  Instant turn(Instant now);
  /// Sends from the application's thread whatever is ready.
  void flush();
  /// Returns whether there were any.
  bool publish_events();
  Outcomes take_spare_outcomes();
  [[nodiscard]] bool is_idle() const {
    return session_->pending_count() == 0 && !session_->has_outcomes() && undelivered_count_ == 0;
  }

  IoLoop loop_;
  std::optional<BrokerSession> session_;
  EventQueue<BrokerEvent> events_;
  /// Notified when outcomes are delivered, and when the session is over.
  std::condition_variable progressed_;
  std::size_t undelivered_count_ = 0;
  /// Empty vectors, whose room is used again.
  std::vector<Outcomes> spare_outcomes_;
  bool closing_ = false;
};

}  // namespace jobstream::bus
