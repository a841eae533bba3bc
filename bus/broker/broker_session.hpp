#pragma once

#include <set>

#include "bus/broker/offer_table.hpp"
#include "bus/session/session.hpp"

namespace jobstream::bus {

/// Keeps each of a broker's jobs until it has an outcome, and offers it as often as that takes.
class BrokerSession : public Session {
 public:
  BrokerSession(const Setup& setup, OfferTable::Limits limits)
      : Session(setup), offers_(limits, static_cast<codec::RunId>(setup.seed >> 32U)) {}

  /// Throws std::invalid_argument for a bad job type or tenant.
  Admission offer(const Offer& offer, std::optional<std::uint64_t> stream, bool over_limit = false) {
    return offers_.add(offer, stream, over_limit);
  }
  void cancel(const Key& key);

  /// Whether flush() would send anything.
  [[nodiscard]] bool wants_flush() const { return !unsent_cancels_.empty() || should_send_offers(); }
  [[nodiscard]] std::size_t pending_count() const { return offers_.size(); }
  [[nodiscard]] Instant next_due() const override { return std::min(Session::next_due(), offers_.next_due()); }

  /// `next` is an empty vector, whose room the next outcomes use.
  std::vector<Outcome> take_outcomes(std::vector<Outcome> next = {}) {
    return std::exchange(outcomes_, std::move(next));
  }
  [[nodiscard]] bool has_outcomes() const { return !outcomes_.empty(); }

 private:
  void on_open() override;
  void on_lost() override;
  void on_over() override;
  void on_events(const std::vector<codec::Event>& events) override;
  void on_timer() override { offers_.widen_due_windows(now()); }
  void write_requests() override;

  [[nodiscard]] bool should_send_offers() const {
    return offers_.has_sendable() && should_send_batch(offers_.unsent_bytes(), offer_batches_unanswered_);
  }
  void write_offers();
  void write_offer(PendingOffer& offer, codec::RequestDraft& request);
  void write_cancels();
  /// Lets a fresh offer take over the run that an earlier process left under its key, if there is one.
  void inherit_if_remembered(PendingOffer& offer);
  void on_returned(PendingOffer& offer, std::string_view reason);
  Outcome& conclude(PendingOffer& offer, Outcome::Kind kind);
  void give_up(PendingOffer& offer, std::string_view reason) {
    conclude(offer, Outcome::Kind::returned).reason = reason;
  }

  OfferTable offers_;
  std::size_t offer_batches_unanswered_ = 0;
  std::deque<Key> unsent_cancels_;
  std::deque<Key> unanswered_cancels_;
  /// What the first session found under this broker's name. Each key counts for its first offer alone.
  std::set<Key> remembered_keys_;
  /// The first session found something, and its sidecar did not say what.
  bool any_key_may_be_remembered_ = false;
  std::vector<Outcome> outcomes_;
};

}  // namespace jobstream::bus
