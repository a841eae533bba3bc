#include "bus/runtime/broker_callbacks.hpp"

namespace jobstream::bus {

BrokerCallbacks::BrokerCallbacks(GatewayStreamer::Options options)
    : on_notice_(take_notice_callback(options.connection)),
      on_outcome_(std::move(options.on_outcome)),
      engine_(options) {
  delivery_thread_ = std::thread([this, ready_fd = deliveries_.descriptor()] { deliver_outcomes(ready_fd); });
  delivery_thread_id_ = delivery_thread_.get_id();
  engine_.start([this] { return consume_events(); });
}

Instant BrokerCallbacks::consume_events() {
  std::vector<BrokerEvent> events;
  engine_.events().poll(events);
  std::vector<Outcomes> batches;
  for (BrokerEvent& event : events) {
    if (auto* outcomes = std::get_if<Outcomes>(&event)) {
      batches.push_back(std::move(*outcomes));
    } else {
      on_notice_(std::get<Notice>(event));
    }
  }
  deliveries_.push(batches);
  return never;
}

void BrokerCallbacks::deliver_outcomes(int ready_fd) {
  for (std::vector<Outcomes> batches;; batches.clear()) {
    std::array ready{readable(ready_fd)};
    poll_for(ready, std::chrono::hours(1));
    deliveries_.poll(batches);
    for (Outcomes& outcomes : batches) {
      if (outcomes.empty()) return;
      for (const Outcome& outcome : outcomes) {
        if (on_outcome_) on_outcome_(outcome);
      }
      engine_.on_delivered(std::move(outcomes));
    }
  }
}

Admission BrokerCallbacks::offer(const Offer& offer, std::optional<std::uint64_t> stream, bool wait_for_room) {
  using enum BrokerEngine::WhenBusy;
  return engine_.offer(offer, stream, !wait_for_room ? refuse : on_delivery_thread() ? accept : wait);
}

bool BrokerCallbacks::wait_until_idle(Millis timeout) {
  if (on_delivery_thread()) throw std::logic_error("on_outcome cannot wait for itself");
  return engine_.wait_until_idle(timeout);
}

void BrokerCallbacks::close() {
  engine_.close();
  if (!on_delivery_thread() && !engine_.on_io_thread()) engine_.wait_until_closed();
}

void BrokerCallbacks::wait_until_closed() {
  if (on_delivery_thread()) throw std::logic_error("on_outcome cannot wait for itself");
  engine_.wait_until_closed();
}

void BrokerCallbacks::stop() {
  if (!delivery_thread_.joinable()) return;
  close();
  engine_.stop();
  std::vector<Outcomes> end(1);
  deliveries_.push(end);
  delivery_thread_.join();
}

}  // namespace jobstream::bus
