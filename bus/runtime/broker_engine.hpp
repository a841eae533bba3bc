#pragma once

#include "bus/broker/broker_session.hpp"
#include "bus/runtime/broker_loop.hpp"

namespace jobstream::bus {

/// Joins a BrokerSession to a loop and its sockets. Every method may be called from any thread.
class BrokerEngine {
 public:
  /// What offer() does about a job that is over a limit.
  enum class WhenBusy : std::uint8_t { refuse, wait, accept };

  struct ListedOffer {
    Offer offer;
    std::optional<std::uint64_t> stream;
  };

  /// It calls none of the options' callbacks. Its events, which may come at once, carry `context`.
  BrokerEngine(BrokerLoop& loop, const GatewayStreamer::Options& options, void* context);
  BrokerEngine(const BrokerEngine&) = delete;
  BrokerEngine& operator=(const BrokerEngine&) = delete;
  /// Unless it is in a group, its loop must have stopped.
  ~BrokerEngine();

  /// For the loop, which has the lock. Returns when it must run next.
  Instant turn(Instant now);
  /// The application has dealt with the batch, which makes room for more offers.
  void on_delivered(Batch batch);
  void on_notice_delivered();

  /// With `more_may_follow`, here and in confirm(), it waits up to IoLoop::soon to share a request with what follows.
  Admission offer(const Offer& offer, std::optional<std::uint64_t> stream, WhenBusy when_busy,
                  bool more_may_follow = false);
  /// Makes several offers without waiting. No outcome comes in between, so none overtakes a like one that was busy.
  /// `next` gets each index under the lock, and `note` its admission. If one is refused, the earlier offers stand.
  void try_offer_each(std::size_t count, const std::function<ListedOffer(std::size_t)>& next,
                      const std::function<void(Admission)>& note);
  void cancel(const Key& key);
  void confirm(const Outcome& outcome, bool more_may_follow = false);
  void pause(std::string_view job_type, std::optional<Millis> duration);
  void resume(std::string_view job_type);
  void limit(std::string_view job_type, std::optional<double> per_second);
  /// Waits for the `streams` of a reply to find_workers, and returns them as MessagePack.
  std::string find_streams(std::string_view job_type, std::optional<std::string_view> tenant, Millis timeout);

  [[nodiscard]] bool in_forked_child() const { return io_.in_forked_child(); }
  bool wait_until_idle(Millis timeout);
  void close();
  /// Returns once every outcome is delivered too. Throws Error if the client gave up before it was closed.
  void wait_until_closed();
  /// After that: returns once no event is left that carries its context.
  void wait_for_last_notice();
  /// Whether both of those would return at once.
  [[nodiscard]] bool has_told_all();

 private:
  /// These two need the lock.
  Admission admit(const Offer& offer, std::optional<std::uint64_t> stream, bool over_limit);
  [[nodiscard]] bool has_told_all_notices() const { return notices_.empty() && undelivered_notices_ == 0; }
  /// A pause with a `duration` ends that long from now.
  void set_control(Control control, std::optional<Millis> duration = {});
  /// Sends from the application's thread whatever is ready.
  void flush();
  void flush_if_wanted(bool more_may_follow = false);
  /// Returns whether there were any.
  bool publish_events();
  /// Whether the application is too far behind with its outcomes for an offer of this priority.
  [[nodiscard]] bool is_backed_up(codec::Priority priority) const;
  [[nodiscard]] bool is_idle() const {
    return session_->pending_count() == 0 && !session_->has_outcomes() && undelivered_outcomes_ == 0 &&
           !session_->has_undelivered_updates();
  }

  BrokerLoop& loop_;
  IoLoop& io_;
  void* context_;
  /// Only in a group.
  std::optional<RoutedWire> routed_wire_;
  std::vector<Notice> notices_;
  std::optional<BrokerSession> session_;
  /// Notified when events are delivered, and when the session is over.
  std::condition_variable progressed_;
  std::size_t undelivered_outcomes_ = 0;
  std::size_t undelivered_bytes_ = 0;
  std::size_t undelivered_notices_ = 0;
  /// Of the jobs that were accepted since the client was last idle.
  codec::Priority lowest_priority_ = INT32_MAX;
  bool closing_ = false;
};

}  // namespace jobstream::bus
