#pragma once

#include <set>
#include <variant>

#include "bus/broker/confirmation_queue.hpp"
#include "bus/broker/control_table.hpp"
#include "bus/broker/offer_table.hpp"
#include "bus/session/session.hpp"

namespace jobstream::bus {

/// What a broker asks of its sidecar in each `hello`, and which updates its application wants.
struct BrokerOptions {
  codec::Term term = codec::no_term;
  bool confirms = false;
  bool tells_controls = false;
  bool tells_progress = false;
};

struct Progress {
  Key key;
  Variables value;
};

/// What the application hears between outcomes.
struct Update {
  using Content = std::variant<Control, Progress>;

  /// How many of the outcomes that are taken with it came before it.
  std::size_t outcomes_before = 0;
  Content content;
};

/// Keeps each of a broker's jobs until it has an outcome, and offers it as often as that takes.
///
/// broker_session.cpp has the jobs, and broker_steering.cpp the controls and progress.
class BrokerSession : public Session {
 public:
  /// An application that falls this far behind hears only the latest of each control and job, once it has caught up.
  static constexpr std::size_t max_undelivered_updates = 4096;

  BrokerSession(const Setup& setup, OfferTable::Limits limits, BrokerOptions options = {})
      : Session(setup), options_(options), offers_(limits, static_cast<codec::RunId>(setup.seed >> 32U)) {}

  /// Throws std::invalid_argument for a bad field.
  Admission offer(const Offer& offer, std::optional<std::uint64_t> stream, bool over_limit = false) {
    return offers_.add(offer, stream, over_limit);
  }
  void cancel(const Key& key);
  /// The application has stored this outcome. Only a result needs that, and only at a sidecar with confirmations.
  void confirm(const Outcome& outcome);
  /// Remembers a control that the application has stored. Throws std::invalid_argument.
  void restore(const Control& control);
  /// Makes a change of the broker's own, and stamps it with the time and its name. Throws std::invalid_argument.
  void set_control(Control control, std::uint64_t unix_ms);
  /// Sends the confirmations and controls that are left before it says `bye`.
  void leave(Instant now) override;

  /// Whether flush() would send anything.
  [[nodiscard]] bool wants_flush() const {
    return !unsent_cancels_.empty() || should_send_offers() || should_send_confirmations();
  }
  [[nodiscard]] bool has_full_batch() const {
    return std::max(offers_.unsent_bytes(), confirmations_.unsent_bytes()) >= request_batch_bytes();
  }
  [[nodiscard]] bool confirms() const { return options_.confirms; }
  [[nodiscard]] std::size_t pending_count() const { return offers_.size(); }
  [[nodiscard]] Instant next_due() const override { return std::min(Session::next_due(), offers_.next_due()); }

  /// `next` is an empty vector, whose room the next outcomes use.
  std::vector<Outcome> take_outcomes(std::vector<Outcome> next = {}) {
    return std::exchange(outcomes_, std::move(next));
  }
  [[nodiscard]] bool has_outcomes() const { return !outcomes_.empty(); }
  /// Take them whenever the outcomes are taken, since they count their places among those.
  std::vector<Update> take_updates() { return std::exchange(updates_, {}); }
  [[nodiscard]] bool has_updates() const { return !updates_.empty(); }
  /// The application has dealt with so many. It may have more afterwards.
  void on_updates_delivered(std::size_t count);
  [[nodiscard]] bool has_undelivered_updates() const { return undelivered_updates_ > 0; }

 private:
  static constexpr std::string_view ignored_without_steering = "ignores priorities, concurrency keys, pauses and rates";

  void complete_hello(codec::Hello& hello) const override;
  void on_open() override;
  void on_lost() override;
  void on_over() override;
  void on_events(const std::vector<codec::Event>& events) override;
  void on_controls(const std::vector<Control>& controls) override;
  void on_roster(const codec::Roster& roster) override { roster_ = roster; }
  void on_timer() override;
  void write_requests() override;

  [[nodiscard]] bool should_send_offers() const {
    return offers_.has_sendable() && !leaving_ && should_send_batch(offers_.unsent_bytes(), offer_batches_unanswered_);
  }
  /// They also wait for the offers' reply, so that they travel with the next offers and wake the sidecar once for both.
  [[nodiscard]] bool should_send_confirmations() const {
    const std::size_t batches_unanswered = confirmations_.batches_unanswered() + offer_batches_unanswered_;
    return confirmations_.has_unsent() &&
           should_send_batch(confirmations_.unsent_bytes(), leaving_ ? 0 : batches_unanswered);
  }
  void write_confirmations();
  void write_offers();
  void write_offer(PendingOffer& offer, codec::RequestDraft& request);
  /// Writes the request's last item anew.
  void add_checkpoint(codec::OfferedJob job, std::string_view checkpoint, codec::RequestDraft& request) const;
  void write_cancels();
  void write_controls();
  /// Lets a fresh offer take over the run that an earlier process left under its key, if there is one.
  void inherit_if_remembered(PendingOffer& offer);
  void on_returned(PendingOffer& offer, const codec::Event& event);
  void on_progress(PendingOffer& offer, std::string_view value);
  Outcome& conclude(PendingOffer& offer, Outcome::Kind kind, const std::optional<codec::JobTimes>& times = {});
  void give_up(PendingOffer& offer, std::string_view reason, const std::optional<codec::JobTimes>& times = {}) {
    conclude(offer, Outcome::Kind::returned, times).reason = reason;
  }
  void tell(const Control& control);
  void add_update(Update::Content content);

  BrokerOptions options_;
  OfferTable offers_;
  ConfirmationQueue confirmations_;
  ControlTable controls_;
  std::size_t offer_batches_unanswered_ = 0;
  /// Jobs that were too large to offer, of which the sidecar has yet to be told for its metrics.
  std::uint32_t untold_too_large_ = 0;
  std::deque<Key> unsent_cancels_;
  std::deque<Key> unanswered_cancels_;
  /// What the first session found under this broker's name. Each key counts for its first offer alone.
  std::set<Key> remembered_keys_;
  /// The first session found something, and its sidecar did not say what.
  bool any_key_may_be_remembered_ = false;
  /// The last that any sidecar sent. It tells the next one which gateways to wait for.
  std::optional<codec::Roster> roster_;
  bool leaving_ = false;
  std::vector<Outcome> outcomes_;
  std::vector<Update> updates_;
  std::size_t undelivered_updates_ = 0;
  bool is_application_behind_ = false;
  /// The pending jobs that have made progress while it is behind.
  std::set<Key> untold_progress_;
};

}  // namespace jobstream::bus
