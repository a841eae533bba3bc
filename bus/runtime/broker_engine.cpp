#include "bus/runtime/broker_engine.hpp"

namespace jobstream::bus {
namespace {

/// An application that falls this far behind delays offers of every type.
constexpr std::size_t max_undelivered_outcomes = 32'768;
/// A busy broker has a few batches on their way to the application at once.
constexpr std::size_t max_spare_batches = 4;

}  // namespace

BrokerEngine::BrokerEngine(const GatewayStreamer::Options& options) : loop_(options.connection, codec::Role::broker) {
  if (options.max_pending_jobs == 0 || options.max_pending_bytes == 0) {
    throw std::invalid_argument("max_pending_jobs and max_pending_bytes must be above 0");
  }
  if (options.term != codec::no_term && options.connection.name.empty()) {
    throw std::invalid_argument("a term needs connection.name, the name that it claims");
  }
  const auto lock = loop_.lock();
  loop_.connect(Endpoint::parse_remote(options.endpoint), [&](Session::Setup setup) -> Session& {
    setup.create_namespace = options.create_namespace;
    return session_.emplace(setup, OfferTable::Limits{options.max_pending_jobs, options.max_pending_bytes},
                            BrokerOptions{options.term, options.confirms});
  });
}

void BrokerEngine::start(IoLoop::AfterTurn after_turn) {
  loop_.start([this](Instant now) { return turn(now); }, std::move(after_turn));
}

Instant BrokerEngine::turn(Instant now) {
  session_->advance(now);
  if (closing_) session_->leave(now);
  publish_events();
  if (session_->is_over()) progressed_.notify_all();
  return session_->next_due();
}

bool BrokerEngine::publish_events() {
  std::vector<BrokerEvent> events;
  for (Notice& notice : loop_.take_notices()) events.emplace_back(std::move(notice));
  if (session_->has_outcomes()) {
    Outcomes outcomes = session_->take_outcomes(take_spare_outcomes());
    undelivered_count_ += outcomes.size();
    events.emplace_back(std::move(outcomes));
  }
  if (events.empty()) return false;
  events_.push(events);
  return true;
}

Outcomes BrokerEngine::take_spare_outcomes() {
  if (spare_outcomes_.empty()) return {};
  Outcomes spare = std::move(spare_outcomes_.back());
  spare_outcomes_.pop_back();
  return spare;
}

void BrokerEngine::on_delivered(Outcomes outcomes) {
  const std::size_t count = outcomes.size();
  outcomes.clear();
  const auto lock = loop_.lock();
  undelivered_count_ -= count;
  if (spare_outcomes_.size() < max_spare_batches) spare_outcomes_.push_back(std::move(outcomes));
  progressed_.notify_all();
}

Admission BrokerEngine::offer(const Offer& offer, std::optional<std::uint64_t> stream, WhenBusy when_busy) {
  auto lock = loop_.lock();
  const bool over_limit = when_busy == WhenBusy::accept;
  while (true) {
    if (closing_ || session_->is_over()) throw error_of(*session_);
    const bool backed_up = !over_limit && undelivered_count_ >= max_undelivered_outcomes;
    const Admission admission = backed_up ? Admission::busy : session_->offer(offer, stream, over_limit);
    if (admission == Admission::accepted) flush();
    if (admission != Admission::busy || when_busy == WhenBusy::refuse) return admission;
    // Room is made only by outcomes.
    progressed_.wait(lock);
  }
}

void BrokerEngine::flush() {
  if (!session_->wants_flush()) return;
  session_->flush(std::chrono::steady_clock::now());
  loop_.wake_if_needed(publish_events() ? Instant() : session_->next_due());
}

void BrokerEngine::confirm(const Outcome& outcome) {
  if (!session_->confirms()) throw std::logic_error("confirm() needs the option `confirms`");
  const auto lock = loop_.lock();
  session_->confirm(outcome);
  flush();
}

void BrokerEngine::cancel(const Key& key) {
  const auto lock = loop_.lock();
  session_->cancel(key);
  loop_.wake();
}

std::string BrokerEngine::call(const std::function<codec::RequestDraft()>& draft, Millis timeout) {
  auto lock = loop_.lock();
  return loop_.call(lock, *session_, draft, timeout);
}

bool BrokerEngine::wait_until_idle(Millis timeout) {
  auto lock = loop_.lock();
  return progressed_.wait_for(lock, std::min(timeout, codec::max_lease), [this] { return is_idle(); });
}

void BrokerEngine::close() {
  const auto lock = loop_.lock();
  closing_ = true;
  loop_.wake();
}

void BrokerEngine::wait_until_closed() {
  auto lock = loop_.lock();
  progressed_.wait(lock, [this] { return session_->is_over() && is_idle(); });
  if (!closing_) throw error_of(*session_);
}

}  // namespace jobstream::bus
