#include "bus/broker/broker_session.hpp"

#include <algorithm>

#include "codec/base/marks.hpp"

namespace jobstream::bus {

void BrokerSession::cancel(const Key& key) {
  PendingOffer* offer = offers_.find(codec::KeyView::of(key));
  if (offer == nullptr || offer->cancelled) return;
  OfferTable::mark_cancelled(*offer);
  inherit_if_remembered(*offer);
  // A job that any sidecar has seen may be running, and the cancel is what stops it.
  if (offer->state != OfferState::fresh || offer->again) unsent_cancels_.push_back(key);
  if (offer->state != OfferState::sent) give_up(*offer, "cancelled");
}

[[gnu::flatten]] void BrokerSession::confirm(const Outcome& outcome) {
  const bool is_result = outcome.kind == Outcome::Kind::completed || outcome.kind == Outcome::Kind::failed;
  // Between sessions, it is not known yet whether the next sidecar will take it.
  const bool may_be_wanted = is_open() ? welcome().features.confirmations : options_.confirms && !is_over();
  if (is_result && may_be_wanted) confirmations_.add(outcome.key, outcome.run);
}

void BrokerSession::leave(Instant now) {
  leaving_ = true;
  flush(now);
  // If they have no room yet, on_timer() tries again after each reply.
  const bool has_unsent = confirmations_.has_unsent() || controls_.has_unsent() || untold_too_large_ > 0;
  if (!is_open() || !has_unsent) Session::leave(now);
}

void BrokerSession::on_timer() {
  offers_.widen_due_windows(now());
  if (leaving_) leave(now());
}

void BrokerSession::inherit_if_remembered(PendingOffer& offer) {
  if (offer.state != OfferState::fresh) return;
  const bool is_listed = !remembered_keys_.empty() && remembered_keys_.erase(offer.key().to_key()) > 0;
  if (!is_listed && !any_key_may_be_remembered_) return;
  mark<"an offer inherits a remembered run">();
  OfferTable::inherit(offer);
}

void BrokerSession::write_requests() {
  // A job must not start in spite of a pause that came before it.
  while (controls_.has_unsent() && has_request_room()) write_controls();
  // Confirmations and cancels go before offers, so that none can hit a later offer of its key.
  while (should_send_confirmations() || (confirmations_.has_unsent() && should_send_offers())) write_confirmations();
  while (!unsent_cancels_.empty() && has_request_room()) write_cancels();
  while (should_send_offers()) write_offers();
  if (untold_too_large_ > 0 && has_request_room())
    send(codec::draft_heartbeat({.too_large = std::exchange(untold_too_large_, 0)}), {});
}

[[gnu::flatten]] void BrokerSession::write_confirmations() {
  codec::RequestDraft request(codec::Op::confirm, std::min(confirmations_.unsent_bytes(), request_batch_bytes()));
  request.start_list("jobs");
  confirmations_.send_batch([&](const codec::Confirmation& confirmation) {
    if (!has_item_room(request, ConfirmationQueue::message_bytes(confirmation.key))) return false;
    // A later offer of the key has confirmed it already, and its run must not meet the tombstone that this may leave.
    const PendingOffer* offer = offers_.find(confirmation.key);
    if (offer == nullptr || offer->state == OfferState::fresh)
      codec::write_confirmation(request.add_item(), confirmation);
    return true;
  });
  if (request.item_count() == 0) return confirmations_.drop_last_batch();
  send(std::move(request), [this](const codec::Incoming& reply) {
    confirmations_.on_answered();
    if (reply.kind != codec::Incoming::Kind::ok) notify_refusal("a confirmation", reply.code, reply.message);
  });
}

void BrokerSession::write_cancels() {
  codec::RequestDraft request(codec::Op::cancel);
  request.start_list("keys");
  for (; !unsent_cancels_.empty(); unsent_cancels_.pop_front()) {
    Key& key = unsent_cancels_.front();
    if (!has_item_room(request, key.text().size() + PendingOffer::framing_bytes)) break;
    codec::Writer(request.add_item()).put(codec::KeyView::of(key));
    unanswered_cancels_.push_back(std::move(key));
  }
  const auto count = static_cast<std::ptrdiff_t>(request.item_count());
  send(std::move(request), [this, count](const codec::Incoming& /*reply*/) {
    unanswered_cancels_.erase(unanswered_cancels_.begin(), unanswered_cancels_.begin() + count);
  });
}

[[gnu::flatten]] void BrokerSession::write_offers() {
  codec::RequestDraft request(codec::Op::offer, std::min(offers_.unsent_bytes(), request_batch_bytes()));
  request.start_list("jobs");
  while (PendingOffer* offer = offers_.next_to_send()) {
    if (!has_item_room(request, offer->message_bytes() + offer->queue->name_bytes)) break;
    write_offer(*offer, request);
  }
  if (request.item_count() == 0) return;
  ++offer_batches_unanswered_;
  send(std::move(request), [this](const codec::Incoming& reply) {
    --offer_batches_unanswered_;
    if (reply.kind == codec::Incoming::Kind::ok) return;
    // Offers are checked before they are sent, so this is the sidecar's fault. A new session offers them again.
    notify_refusal("an offer", reply.code, reply.message);
    reconnect(reply.code, "an offer was refused");
  });
}

void BrokerSession::write_offer(PendingOffer& offer, codec::RequestDraft& request) {
  constexpr std::size_t again_field_bytes = 7;
  inherit_if_remembered(offer);
  codec::OfferedJob job = offer.to_message();
  if (!welcome().features.steering && (job.priority != 0 || !job.concurrency_key.empty()))
    notify_no_steering(ignored_without_steering);
  codec::write_offered_job(request.add_item(), job);
  // Leaving room for `again` means that a job which fits once fits always.
  if (request.last_item_bytes() + (offer.again ? 0 : again_field_bytes) <= max_item_bytes()) {
    if (!offer.checkpoint().empty()) add_checkpoint(job, offer.checkpoint(), request);
    return offers_.on_sent(offer);
  }
  request.drop_last_item();
  // A job that fits only without its run is sent without, the next time round.
  if (offer.run != codec::unknown_run) return OfferTable::forget_run(offer);
  ++untold_too_large_;
  give_up(offer, "too_large");
}

/// A checkpoint only saves work, so a job goes without rather than be too large for it.
[[gnu::noinline]] void BrokerSession::add_checkpoint(codec::OfferedJob job, std::string_view checkpoint,
                                                     codec::RequestDraft& request) const {
  constexpr std::size_t name_bytes = 11;
  const std::size_t message_bytes =
      request.size_bytes() + name_bytes + checkpoint.size() + codec::RequestDraft::overhead_bytes;
  const bool is_alone = request.item_count() == 1;
  if (!welcome().features.steering || (is_alone && message_bytes > welcome().max_message_bytes)) return;
  request.drop_last_item();
  job.checkpoint = checkpoint;
  codec::write_offered_job(request.add_item(), job);
}

[[gnu::flatten]] void BrokerSession::on_events(const std::vector<codec::Event>& events) {
  using codec::EventKind;

  for (std::size_t index = 0; index < events.size(); ++index) {
    offers_.warm_up(std::span(events).subspan(index));
    const codec::Event& event = events[index];
    PendingOffer* offer = offers_.find(event.key);
    if (offer == nullptr || offer->state != OfferState::sent) continue;
    if (event.kind == EventKind::returned) {
      on_returned(*offer, event);
    } else if (event.kind == EventKind::completed || event.kind == EventKind::failed) {
      const auto kind = event.kind == EventKind::failed ? Outcome::Kind::failed : Outcome::Kind::completed;
      Outcome& outcome = conclude(*offer, kind, event.times);
      outcome.run = event.run;
      if (!event.variables.empty()) outcome.variables = Variables(Value(event.variables));
      if (!event.error.empty()) outcome.error = event.error;
      if (event.code) outcome.code = *event.code;
      if (event.retry_after_ms) outcome.retry_after = Millis(std::min<std::uint64_t>(*event.retry_after_ms, INT64_MAX));
    } else if (event.kind == EventKind::progress && !event.variables.empty()) {
      on_progress(*offer, event.variables);
    }
  }
}

void BrokerSession::on_returned(PendingOffer& offer, const codec::Event& event) {
  const std::string_view reason = event.reason;
  if (offer.cancelled) return give_up(offer, "cancelled", event.times);
  // The sidecar keeps its place among the jobs of its concurrency key, and it will not be offered again.
  if (offer.stream && offer.line != nullptr && reason == "full") unsent_cancels_.push_back(offer.key().to_key());
  if (offer.stream || reason == "attempts_exhausted" || reason == "too_large" || reason == "cancelled")
    return give_up(offer, reason, event.times);
  // A drain that times out returns jobs that are still running, and a released sidecar does not say which.
  offers_.on_given_back(offer, reason == "draining" && !event.unstarted, now());
}

Outcome& BrokerSession::conclude(PendingOffer& offer, Outcome::Kind kind, const std::optional<codec::JobTimes>& times) {
  Outcome& outcome = outcomes_.emplace_back();
  outcome.kind = kind;
  outcome.key = offer.key().to_key();
  if (times) {
    outcome.waited = times->waited;
    outcome.ran = times->ran;
  }
  if (!offer.checkpoint().empty()) {
    if (kind != Outcome::Kind::completed) outcome.checkpoint = Variables(Value(offer.checkpoint()));
    untold_progress_.erase(outcome.key);
  }
  offers_.erase(offer);
  return outcome;
}

void BrokerSession::complete_hello(codec::Hello& hello) const {
  hello.features = {.moves = true, .confirmations = options_.confirms, .steering = true};
  hello.term = options_.term;
  hello.roster = roster_;
}

void BrokerSession::on_open() {
  if (!welcome().features.confirmations) confirmations_.clear();
  offers_.open_all_windows();
  controls_.mark_all_unsent();
  // What a later session finds is this process's own, and each of those offers says `again` already.
  if (sessions_opened() > 1) return;
  const auto& keys = welcome().remembered_keys;
  if (keys) remembered_keys_.insert(keys->begin(), keys->end());
  any_key_may_be_remembered_ = welcome().remembered && !keys;
}

void BrokerSession::on_lost() {
  offer_batches_unanswered_ = 0;
  confirmations_.on_session_lost();
  any_key_may_be_remembered_ = false;
  for (Key& key : std::exchange(unanswered_cancels_, {})) {
    // If the key has been offered since, the cancel could hit that run. The offer ends the old one anyway.
    const PendingOffer* offer = offers_.find(codec::KeyView::of(key));
    if (offer != nullptr && offer->state != OfferState::fresh) continue;
    mark<"a cancel is sent again">();
    unsent_cancels_.push_back(std::move(key));
  }
  for (PendingOffer* offer : offers_.oldest_first()) {
    if (offer->state != OfferState::sent) continue;
    if (!offer->cancelled) {
      offers_.on_session_lost(*offer);
      continue;
    }
    unsent_cancels_.push_back(offer->key().to_key());
    give_up(*offer, "cancelled");
  }
}

void BrokerSession::on_over() {
  unsent_cancels_.clear();
  confirmations_.clear();
  for (PendingOffer* offer : offers_.oldest_first()) conclude(*offer, Outcome::Kind::abandoned);
}

}  // namespace jobstream::bus
