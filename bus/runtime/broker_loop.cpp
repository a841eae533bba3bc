#include "bus/runtime/broker_loop.hpp"

#include "bus/runtime/broker_engine.hpp"

namespace jobstream::bus {

void BrokerLoop::start(IoLoop::AfterTurn after_turn) {
  io_.start([this](Instant now) { return turn(now); }, std::move(after_turn));
}

Instant BrokerLoop::turn(Instant now) {
  Instant next_due = never;
  for (BrokerEngine* engine : engines_) next_due = std::min(next_due, engine->turn(now));
  return next_due;
}

Outcomes BrokerLoop::take_spare_outcomes() {
  if (spare_outcomes_.empty()) return {};
  Outcomes spare = std::move(spare_outcomes_.back());
  spare_outcomes_.pop_back();
  return spare;
}

void BrokerLoop::keep_spare_outcomes(Outcomes& empty) {
  // A busy broker has a few batches on their way to the application at once.
  constexpr std::size_t max_spare_batches = 4;
  if (spare_outcomes_.size() < max_spare_batches) spare_outcomes_.push_back(std::move(empty));
}

}  // namespace jobstream::bus
