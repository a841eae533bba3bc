#include "bus/runtime/broker_engine.hpp"

namespace jobstream::bus {
namespace {

using Clock = std::chrono::steady_clock;

/// A callback that falls this far behind holds up offers of every type.
constexpr std::size_t max_undelivered_outcomes = 32'768;

}  // namespace

BrokerEngine::BrokerEngine(GatewayStreamer::Options options)
    : on_outcome_(std::move(options.on_outcome)), loop_(std::move(options.connection), codec::Role::broker) {
  if (options.max_pending_jobs == 0 || options.max_pending_bytes == 0) {
    throw std::invalid_argument("max_pending_jobs and max_pending_bytes must be above 0");
  }
  const auto held = loop_.lock();
  loop_.connect(Endpoint::parse_remote(options.endpoint), [&](Session::Setup setup) -> Session& {
    setup.create_namespace = options.create_namespace;
    return session_.emplace(std::move(setup),
                            BrokerSession::Limits{options.max_pending_jobs, options.max_pending_bytes});
  });
  delivery_thread_ = std::thread([this] { deliver_outcomes(); });
  delivery_thread_id_ = delivery_thread_.get_id();
  loop_.start([this](Instant now) { return turn(now); });
}

Instant BrokerEngine::turn(Instant now) {
  session_->advance(now);
  if (closing_) session_->leave(now);
  if (!session_->outcomes.empty()) outcomes_ready_.notify_one();
  if (session_->is_over()) outcomes_delivered_.notify_all();
  return session_->next_due();
}

Admission BrokerEngine::offer(const Offer& offer, std::optional<std::uint64_t> stream, bool wait_for_room) {
  auto held = loop_.lock();
  const bool over_limit = wait_for_room && on_delivery_thread();
  while (true) {
    if (closing_ || session_->is_over()) throw error_of(*session_);
    const bool backed_up = !over_limit && session_->outcomes.size() >= max_undelivered_outcomes;
    const Admission admission = backed_up ? Admission::busy : session_->offer(offer, stream, over_limit);
    if (admission == Admission::accepted) flush_if_wanted();
    if (admission != Admission::busy || !wait_for_room) return admission;
    // Room is made only by outcomes.
    outcomes_delivered_.wait(held);
  }
}

void BrokerEngine::cancel(const Key& key) {
  const auto held = loop_.lock();
  session_->cancel(key);
  loop_.wake();
}

void BrokerEngine::flush_if_wanted() {
  if (!session_->wants_flush()) return;
  session_->flush(Clock::now());
  if (!session_->outcomes.empty()) outcomes_ready_.notify_one();
  loop_.wake_if_needed(session_->next_due());
}

void BrokerEngine::deliver_outcomes() {
  std::vector<Outcome> batch;
  auto held = loop_.lock();
  while (true) {
    outcomes_ready_.wait(held, [this] { return stopping_ || !session_->outcomes.empty(); });
    if (session_->outcomes.empty()) return;
    batch.swap(session_->outcomes);
    delivering_ = batch.size();
    held.unlock();
    for (const Outcome& outcome : batch) {
      if (on_outcome_) on_outcome_(outcome);
    }
    batch.clear();
    held.lock();
    delivering_ = 0;
    outcomes_delivered_.notify_all();
  }
}

std::string BrokerEngine::call(const std::function<codec::RequestDraft()>& draft, Millis timeout) {
  auto held = loop_.lock();
  return loop_.call(held, *session_, draft, timeout);
}

bool BrokerEngine::wait_until_idle(Millis timeout) {
  if (on_delivery_thread()) throw std::logic_error("on_outcome cannot wait for itself");
  auto held = loop_.lock();
  return outcomes_delivered_.wait_for(held, std::min(timeout, codec::max_lease), [this] { return is_idle(); });
}

void BrokerEngine::close() {
  auto held = loop_.lock();
  closing_ = true;
  loop_.wake();
  if (!on_delivery_thread() && !loop_.on_own_thread())
    outcomes_delivered_.wait(held, [this] { return session_->is_over() && is_idle(); });
}

void BrokerEngine::wait_until_closed() {
  if (on_delivery_thread()) throw std::logic_error("on_outcome cannot wait for itself");
  auto held = loop_.lock();
  outcomes_delivered_.wait(held, [this] { return session_->is_over() && is_idle(); });
  if (!closing_) throw error_of(*session_);
}

void BrokerEngine::stop() {
  if (!delivery_thread_.joinable()) return;
  close();
  loop_.stop();
  {
    const auto held = loop_.lock();
    stopping_ = true;
  }
  outcomes_ready_.notify_one();
  delivery_thread_.join();
}

}  // namespace jobstream::bus
