#include "bus/runtime/broker_callbacks.hpp"

#include "bus/runtime/notice_printer.hpp"
#include "codec/base/invariant.hpp"

namespace jobstream::bus {

void BrokerThreads::start() {
  loop_.start([this] {
    consume_events();
    return false;
  });
  delivery_thread_ = std::thread([this] { deliver_batches(); });
  delivery_thread_id_ = delivery_thread_.get_id();
}

void BrokerThreads::consume_events() {
  std::vector<BrokerEvent> events;
  loop_.events().poll(events);
  std::vector<Delivery> deliveries;
  for (BrokerEvent& event : events) {
    auto* recipient = static_cast<BrokerCallbacks*>(event.context);
    if (auto* batch = std::get_if<Batch>(&event.content)) {
      deliveries.push_back({recipient, std::move(*batch)});
    } else {
      recipient->on_notice_(std::get<Notice>(event.content));
      recipient->engine_.on_notice_delivered();
    }
  }
  if (deliveries.empty()) return;
  deliveries_.push(deliveries);
  if (!on_delivery_thread()) loop_.io().wake_guest();
}

void BrokerThreads::deliver_batches() {
  for (std::vector<Delivery> deliveries;; deliveries.clear()) {
    deliveries_.poll(deliveries);
    if (deliveries.empty()) loop_.io().take_turn_as_guest();
    for (const auto& [recipient, batch] : deliveries) calls_left_ += batch.outcomes.size() + batch.updates.size();
    for (auto& [recipient, batch] : deliveries) {
      if (recipient == nullptr) return;
      batch.for_each([this, to = recipient](const auto& content) {
        --calls_left_;
        to->deliver(content);
      });
      recipient->engine_.on_delivered(std::move(batch));
    }
  }
}

void BrokerThreads::stop() {
  if (!delivery_thread_.joinable()) return;
  loop_.stop();
  std::vector<Delivery> end(1);
  deliveries_.push(end);
  loop_.io().wake_guest();
  delivery_thread_.join();
}

BrokerCallbacks::BrokerCallbacks(std::shared_ptr<BrokerThreads> group, GatewayStreamer::Options options)
    : on_notice_(take_notice_callback(options.connection)),
      on_outcome_(std::move(options.on_outcome)),
      on_control_(options.on_control),
      on_progress_(options.on_progress),
      threads_(group ? std::move(group) : std::make_shared<BrokerThreads>(options.connection)),
      engine_(threads_->loop(), options, this) {}

Admission BrokerCallbacks::offer(const Offer& offer, std::optional<std::uint64_t> stream, bool wait_for_room) {
  using enum BrokerEngine::WhenBusy;
  const auto when_busy = !wait_for_room ? refuse : threads_->on_delivery_thread() ? accept : wait;
  return engine_.offer(offer, stream, when_busy, threads_->has_more_to_deliver());
}

bool BrokerCallbacks::wait_until_idle(Millis timeout) {
  if (threads_->on_delivery_thread()) throw std::logic_error("on_outcome cannot wait for itself");
  return engine_.wait_until_idle(timeout);
}

void BrokerCallbacks::close() {
  if (engine_.in_forked_child()) return;
  engine_.close();
  if (!threads_->in_callback()) engine_.wait_until_closed();
}

void BrokerCallbacks::wait_until_closed() {
  if (threads_->on_delivery_thread()) throw std::logic_error("on_outcome cannot wait for itself");
  engine_.wait_until_closed();
}

void BrokerCallbacks::stop() {
  if (engine_.in_forked_child()) return;
  invariant(!threads_->in_callback(),
            "a GatewayStreamer is not destroyed inside a callback of its own or of its group");
  close();
  engine_.wait_for_last_notice();
  if (!threads_->loop().is_group()) threads_->stop();
}

}  // namespace jobstream::bus
