// The controls that a broker sets and remembers, its jobs' progress, and how the application hears of both.
#include "bus/broker/broker_session.hpp"

namespace jobstream::bus {

void BrokerSession::restore(const Control& control) {
  ControlTable::check(control);
  if (controls_.remember(control)) controls_.mark_unsent(control);
}

void BrokerSession::set_control(Control control, std::uint64_t unix_ms) {
  control.set_at_unix_ms = controls_.time_to_supersede(control, unix_ms);
  control.by = "broker " + name();
  restore(control);
  tell(control);
}

void BrokerSession::on_controls(const std::vector<Control>& controls) {
  for (const Control& control : controls) {
    if (controls_.remember(control)) tell(control);
  }
}

void BrokerSession::write_controls() {
  codec::RequestDraft request(codec::Op::control);
  request.start_list("controls");
  for (; controls_.has_unsent(); controls_.pop_unsent()) {
    const Control& control = controls_.first_unsent();
    if (!has_item_room(request, ControlTable::message_bytes(control))) break;
    if (welcome().features.steering) {
      codec::Writer writer(request.add_item());
      codec::write_control(writer, control);
    } else if (!control.lifted) {
      notify_no_steering(ignored_without_steering);
    }
  }
  if (request.item_count() == 0) return;
  send(std::move(request), [this](const codec::Incoming& reply) {
    // A new session would be refused the same, and the jobs can go on without.
    if (reply.kind != codec::Incoming::Kind::ok) notify_refusal("a control", reply.code, reply.message);
    on_controls(reply.controls);
  });
}

[[gnu::noinline]] void BrokerSession::on_progress(PendingOffer& offer, std::string_view value) {
  OfferTable::set_checkpoint(offer, value);
  if (!options_.tells_progress) return;
  if (is_application_behind_) {
    untold_progress_.insert(offer.key().to_key());
  } else {
    add_update(Progress{offer.key().to_key(), Variables(Value(value))});
  }
}

void BrokerSession::tell(const Control& control) {
  if (!options_.tells_controls) return;
  is_application_behind_ ? controls_.mark_untold(control) : add_update(control);
}

void BrokerSession::add_update(Update::Content content) {
  updates_.push_back({outcomes_.size(), std::move(content)});
  if (++undelivered_updates_ >= max_undelivered_updates) is_application_behind_ = true;
}

void BrokerSession::on_updates_delivered(std::size_t count) {
  undelivered_updates_ -= count;
  if (undelivered_updates_ > 0 || !std::exchange(is_application_behind_, false)) return;
  for (Control& control : controls_.take_untold()) add_update(std::move(control));
  for (const Key& key : std::exchange(untold_progress_, {}))
    add_update(Progress{key, Variables(Value(offers_.find(codec::KeyView::of(key))->checkpoint()))});
}

}  // namespace jobstream::bus
