#include "bus/runtime/broker_engine.hpp"

namespace jobstream::bus {
namespace {

/// An application that falls this far behind delays offers of every type.
constexpr std::size_t max_undelivered_outcomes = 32'768;
constexpr std::size_t max_undelivered_bytes = 64 * mebibyte;

std::size_t payload_bytes(const Outcomes& outcomes) {
  std::size_t bytes = 0;
  for (const Outcome& outcome : outcomes) {
    bytes += outcome.variables.view().msgpack().size() + outcome.error.size();
    if (outcome.kind != Outcome::Kind::completed) bytes += outcome.checkpoint.view().msgpack().size();
  }
  return bytes;
}

}  // namespace

BrokerEngine::BrokerEngine(BrokerLoop& loop, const GatewayStreamer::Options& options, void* context)
    : loop_(loop), io_(loop.io_), context_(context) {
  if (options.max_pending_jobs == 0 || options.max_pending_bytes == 0) {
    throw std::invalid_argument("max_pending_jobs and max_pending_bytes must be above 0");
  }
  if (options.term != codec::no_term && options.connection.name.empty()) {
    throw std::invalid_argument("a term needs connection.name, the name that it claims");
  }
  // Once the session has a wire, it is too late to throw.
  for (const Control& control : options.controls) ControlTable::check(control);
  const Endpoint endpoint = Endpoint::parse_remote(options.endpoint);
  const Connection connection = checked_connection(options.connection, codec::Role::broker);
  const auto make_session = [&](Wire& wire) -> Session& {
    return session_.emplace(
        Session::Setup{wire, notices_, endpoint.to_string(), connection, codec::Role::broker, options.create_namespace,
                       secure_random()},
        OfferTable::Limits{options.max_pending_jobs, options.max_pending_bytes},
        BrokerOptions{options.term, options.confirms, options.on_control != nullptr, options.on_progress != nullptr});
  };
  const auto keys = loop_.is_group() ? load_keys(connection) : std::nullopt;

  const auto lock = io_.lock();
  if (loop_.is_group()) {
    RoutedWire& wire = routed_wire_.emplace(io_.share(endpoint, keys));
    wire.attach(make_session(wire));
  } else {
    io_.connect(endpoint, [&](const Session::Setup& setup) -> Session& { return make_session(setup.wire); });
  }
  for (const Control& control : options.controls) session_->restore(control);
  loop_.engines_.push_back(this);
}

BrokerEngine::~BrokerEngine() {
  const auto lock = io_.lock();
  std::erase(loop_.engines_, this);
  routed_wire_.reset();
  io_.wake();
}

Instant BrokerEngine::turn(Instant now) {
  session_->advance(now);
  if (closing_) session_->leave(now);
  publish_events();
  if (session_->is_over()) progressed_.notify_all();
  return session_->next_due();
}

bool BrokerEngine::publish_events() {
  const bool has_batch = session_->has_outcomes() || session_->has_updates();
  if (notices_.empty() && !has_batch) return false;
  std::vector<BrokerEvent> events;
  undelivered_notices_ += notices_.size();
  for (Notice& notice : std::exchange(notices_, {})) events.push_back({context_, std::move(notice)});
  if (has_batch) {
    Outcomes outcomes = session_->take_outcomes(loop_.take_spare_outcomes());
    undelivered_outcomes_ += outcomes.size();
    const std::size_t bytes = payload_bytes(outcomes);
    undelivered_bytes_ += bytes;
    events.push_back({context_, Batch{std::move(outcomes), session_->take_updates(), bytes}});
  }
  loop_.events().push(events);
  return true;
}

void BrokerEngine::on_delivered(Batch batch) {
  Outcomes& outcomes = batch.outcomes;
  const std::size_t count = outcomes.size();
  outcomes.clear();
  const auto lock = io_.lock();
  undelivered_outcomes_ -= count;
  undelivered_bytes_ -= batch.payload_bytes;
  loop_.keep_spare_outcomes(outcomes);
  session_->on_updates_delivered(batch.updates.size());
  if (session_->has_updates()) io_.wake();
  if (is_idle()) lowest_priority_ = INT32_MAX;
  progressed_.notify_all();
}

void BrokerEngine::on_notice_delivered() {
  const auto lock = io_.lock();
  --undelivered_notices_;
  progressed_.notify_all();
}

Admission BrokerEngine::admit(const Offer& offer, std::optional<std::uint64_t> stream, bool over_limit) {
  if (closing_ || session_->is_over()) throw error_of(*session_);
  if (!over_limit && is_backed_up(offer.priority)) return Admission::busy;
  const Admission admission = session_->offer(offer, stream, over_limit);
  if (admission == Admission::accepted) lowest_priority_ = std::min(lowest_priority_, offer.priority);
  return admission;
}

Admission BrokerEngine::offer(const Offer& offer, std::optional<std::uint64_t> stream, WhenBusy when_busy,
                              bool more_may_follow) {
  auto lock = io_.lock();
  while (true) {
    const Admission admission = admit(offer, stream, when_busy == WhenBusy::accept);
    if (admission == Admission::accepted) flush_if_wanted(more_may_follow);
    if (admission != Admission::busy || when_busy == WhenBusy::refuse) return admission;
    // Room is made only by outcomes.
    progressed_.wait(lock);
  }
}

void BrokerEngine::try_offer_each(std::size_t count, const std::function<ListedOffer(std::size_t)>& next,
                                  const std::function<void(Admission)>& note) {
  const auto lock = io_.lock();
  try {
    for (std::size_t index = 0; index < count; ++index) {
      const ListedOffer listed = next(index);
      note(admit(listed.offer, listed.stream, false));
    }
  } catch (...) {
    flush();
    throw;
  }
  flush_if_wanted();
}

bool BrokerEngine::is_backed_up(codec::Priority priority) const {
  // The second share is out of the bulk's reach.
  const std::size_t shares = priority > lowest_priority_ ? 2 : 1;
  return undelivered_outcomes_ >= shares * max_undelivered_outcomes ||
         undelivered_bytes_ >= shares * max_undelivered_bytes;
}

void BrokerEngine::flush() {
  session_->flush(std::chrono::steady_clock::now());
  io_.wake_if_needed(publish_events() ? Instant() : session_->next_due());
}

void BrokerEngine::flush_if_wanted(bool more_may_follow) {
  if (session_->wants_flush()) more_may_follow && !session_->has_full_batch() ? io_.turn_soon() : flush();
}

void BrokerEngine::confirm(const Outcome& outcome, bool more_may_follow) {
  if (!session_->confirms()) throw std::logic_error("confirm() needs the option `confirms`");
  const auto lock = io_.lock();
  session_->confirm(outcome);
  flush_if_wanted(more_may_follow);
}

void BrokerEngine::cancel(const Key& key) {
  const auto lock = io_.lock();
  session_->cancel(key);
  io_.wake();
}

void BrokerEngine::pause(std::string_view job_type, std::optional<Millis> duration) {
  if (duration && (*duration < Millis(1) || *duration > codec::max_pause))
    throw std::invalid_argument("a pause's duration must be from 1 ms to 365 days");
  set_control({.kind = Control::Kind::pause, .name = std::string(job_type)}, duration);
}

void BrokerEngine::resume(std::string_view job_type) {
  set_control({.kind = Control::Kind::pause, .name = std::string(job_type), .lifted = true});
}

void BrokerEngine::limit(std::string_view job_type, std::optional<double> per_second) {
  if (per_second && !codec::is_rate(*per_second))
    throw std::invalid_argument("per_second must be " + std::string(codec::rate_rule));
  set_control({.kind = Control::Kind::rate,
               .name = std::string(job_type),
               .lifted = !per_second,
               .per_second = per_second.value_or(0)});
}

void BrokerEngine::set_control(Control control, std::optional<Millis> duration) {
  codec::require_label("job_type", control.name);
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  const auto unix_ms = static_cast<std::uint64_t>(std::chrono::duration_cast<Millis>(since_epoch).count());
  if (duration) control.until_unix_ms = unix_ms + static_cast<std::uint64_t>(duration->count());
  const auto lock = io_.lock();
  if (closing_ || session_->is_over()) throw error_of(*session_);
  session_->set_control(std::move(control), unix_ms);
  flush();
}

std::string BrokerEngine::find_streams(std::string_view job_type, std::optional<std::string_view> tenant,
                                       Millis timeout) {
  codec::require_label("job_type", job_type);
  if (tenant) codec::require_label("tenant", *tenant);
  const auto draft = [&] {
    codec::RequestDraft request(codec::Op::find_workers);
    request.field("job_type", job_type);
    if (tenant) request.field("tenant", *tenant);
    return request;
  };
  auto lock = io_.lock();
  const std::string reply = io_.call(lock, *session_, draft, std::min(timeout, codec::max_lease));
  return std::string(Value(reply)["streams"].msgpack());
}

bool BrokerEngine::wait_until_idle(Millis timeout) {
  auto lock = io_.lock();
  return progressed_.wait_for(lock, std::min(timeout, codec::max_lease), [this] { return is_idle(); });
}

void BrokerEngine::close() {
  const auto lock = io_.lock();
  closing_ = true;
  io_.wake();
}

void BrokerEngine::wait_until_closed() {
  auto lock = io_.lock();
  progressed_.wait(lock, [this] { return session_->is_over() && is_idle(); });
  if (!closing_) throw error_of(*session_);
}

void BrokerEngine::wait_for_last_notice() {
  auto lock = io_.lock();
  progressed_.wait(lock, [this] { return has_told_all_notices(); });
}

bool BrokerEngine::has_told_all() {
  const auto lock = io_.lock();
  return session_->is_over() && is_idle() && has_told_all_notices();
}

}  // namespace jobstream::bus
