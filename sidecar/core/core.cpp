#include "sidecar/core/core.hpp"

#include "sidecar/core/inspect.hpp"

namespace jobstream::core {
namespace {

using codec::Code;
using codec::Ending;
using codec::Refusal;
using codec::Role;

[[noreturn]] void reject_over_limit(std::size_t limit, std::string_view things) {
  throw Refusal(Code::limit_exceeded, "the sidecar has its limit of " + std::to_string(limit) + ' ' +
                                          std::string(things) + "; raise --max-" + std::string(things));
}

}  // namespace

// Numbers start at random so that one from before a restart is unlikely to mean anything after it.
Core::Core(Config config, Random random, Instant monotonic, std::uint64_t unix_ms)
    : config_(std::move(config)),
      random_(std::move(random)),
      clock_(config_.limits.heartbeat_interval, monotonic, unix_ms),
      backlog_(memory_),
      registry_(backlog_, profiles_, config_.limits.max_workers, 1 + (random_() >> 34U)),
      remnants_(memory_),
      outbox_(memory_, config_.limits.job_memory_bytes),
      leases_(clock_, backlog_, registry_, outbox_, 1 + (random_() >> 12U)),
      scheduler_({config_.limits, clock_, memory_, backlog_, leases_, remnants_, outbox_}) {
  for (const std::string& name : config_.namespaces) open_namespace(name).permanent = true;
}

void Core::advance(Instant monotonic, std::uint64_t unix_ms) {
  clock_.set(monotonic, unix_ms);
  while (!due_.empty() && due_.front().due_at <= clock_.now()) attend_to(due_.front());
  scheduler_.expire();
  scheduler_.settle();
}

/// Hearing from a peer or sending to it only notes the time; its timer catches up here.
void Core::attend_to(Session& session) {
  const Instant now = clock_.now();
  const Millis interval = config_.limits.heartbeat_interval;
  if (session.heard_at + session.timeout <= now) return end(session, Ending::heartbeats_missed);
  if (session.sent_at + interval <= now) {
    outbox_.keep_alive(session);
    session.sent_at = now;
  }
  due_.place(session, std::min(session.heard_at + session.timeout, session.sent_at + interval));
}

Instant::duration Core::time_to_sleep() const {
  if (flush_again_ || (backlog_.any_stirred() && outbox_.has_push_room())) return {};
  // Nothing announces that a full socket has room again, so it is tried every millisecond.
  const Millis longest = outbox_.backed_up() ? Millis(1) : clock_.max_sleep();
  const Instant wake_at = std::min(
      {clock_.now() + longest, scheduler_.next_expiry(), due_.empty() ? never : due_.front().due_at, drain_deadline_});
  return std::max(wake_at - clock_.now(), Instant::duration());
}

Session* Core::predecessor_of(const codec::Hello& hello) const {
  const auto space = namespaces_.find(hello.space);
  if (space == namespaces_.end() || hello.role == Role::operator_) return nullptr;
  if (hello.role == Role::gateway) return find_in(space->second.gateways, hello.name);
  return find_in(space->second.brokers, hello.name);
}

void Core::check_admission(const codec::Hello& hello) const {
  const Limits& limits = config_.limits;
  if (hello.session_timeout && *hello.session_timeout < 2 * limits.heartbeat_interval) {
    codec::reject_range("session_timeout_ms", static_cast<std::uint64_t>(2 * limits.heartbeat_interval.count()),
                        codec::max_session_timeout.count());
  }
  if (hello.role == Role::broker && draining()) throw Refusal(Code::draining, "the sidecar is shutting down");
  if (!namespaces_.contains(hello.space)) {
    if (hello.role != Role::broker || !hello.create) {
      throw Refusal(Code::unknown_namespace, "there is no namespace " + codec::quote(hello.space));
    }
    if (namespaces_.size() >= limits.max_namespaces) reject_over_limit(limits.max_namespaces, "namespaces");
  }
  if (sessions_.size() >= limits.max_sessions && predecessor_of(hello) == nullptr) {
    reject_over_limit(limits.max_sessions, "sessions");
  }
}

codec::Welcome Core::hello(const codec::Hello& hello, const codec::Envelope& envelope, std::string_view principal) {
  check_admission(hello);
  if (Session* predecessor = predecessor_of(hello)) end(*predecessor, Ending::replaced);
  Namespace& space = open_namespace(hello.space);
  Session& session = open_session(hello, space, envelope);
  session.principal = principal;

  const Limits& limits = config_.limits;
  return {.session = session.token,
          .epoch = session.epoch,
          .heartbeat = limits.heartbeat_interval,
          .session_timeout = session.timeout,
          .max_job_bytes = limits.max_job_bytes,
          .max_message_bytes = limits.max_message_bytes,
          .push = config_.push_endpoint,
          .topic = hello.role == Role::gateway ? static_cast<Gateway&>(session).topic : "",
          .remembered = hello.role == Role::broker && Remnants::any_for(space, session.name),
          .draining = draining()};
}

Namespace& Core::open_namespace(std::string_view name) {
  Namespace& space = namespaces_[std::string(name)];
  space.name = name;
  return space;
}

Session& Core::open_session(const codec::Hello& hello, Namespace& space, const codec::Envelope& envelope) {
  std::unique_ptr<Session> session;
  const std::string epoch = random_hex(1);
  if (hello.role == Role::gateway) {
    auto gateway = std::make_unique<Gateway>();
    gateway->name = hello.name;
    gateway->topic = codec::topic_of(space.name, hello.name, epoch);
    space.gateways.emplace(gateway->name, gateway.get());
    topics_.emplace(gateway->topic, gateway.get());
    session = std::move(gateway);
  } else if (hello.role == Role::broker) {
    auto broker = std::make_unique<Broker>();
    broker->name = hello.name;
    broker->envelope = envelope;
    broker->progress = hello.progress;
    space.brokers.emplace(broker->name, broker.get());
    session = std::move(broker);
  } else {
    session = std::make_unique<Session>();
    session->name = hello.name;
  }
  session->role = hello.role;
  session->serial = next_serial_++;
  session->space = &space;
  session->epoch = epoch;
  session->token = random_hex(2);
  session->timeout = hello.session_timeout.value_or(config_.limits.heartbeat_timeout);
  session->heard_at = session->sent_at = clock_.now();
  space.sessions.push_back(*session);
  attend_to(*session);
  const std::string_view token = session->token;
  return *sessions_.emplace(token, std::move(session)).first->second;
}

std::string Core::random_hex(int words) {
  std::string hex;
  for (; words > 0; --words) {
    std::uint64_t bits = random_();
    for (int digit = 0; digit < 16; ++digit, bits >>= 4U) hex += "0123456789abcdef"[bits & 0xfU];
  }
  return hex;
}

void Core::on_subscription(std::string_view topic, bool subscribed) {
  Gateway* gateway = find_in(topics_, topic);
  if (gateway == nullptr || gateway->subscribed == subscribed) return;
  if (!subscribed) return end(*gateway, Ending::disconnected);
  registry_.subscribe(*gateway);
  outbox_.keep_alive(*gateway);
  scheduler_.settle();
}

void Core::end(Session& session, Ending ending) {
  Namespace& space = *session.space;
  erase_session(session, ending);
  if (ending != Ending::replaced) close_if_deserted(space);
  flush_again_ = true;
  scheduler_.settle();
}

void Core::end_if(const std::function<bool(const Session&)>& condition, Ending ending) {
  // Ending one session can end others with its namespace, so each is looked up afresh.
  std::vector<std::string> tokens;
  for (const Session& session : due_) {
    if (condition(session)) tokens.push_back(session.token);
  }
  for (const std::string& token : tokens) {
    if (Session* session = find_session(token)) end(*session, ending);
  }
}

std::size_t Core::erase_session(Session& session, Ending ending) {
  if (on_end_) on_end_(session, ending);
  ++sessions_ended_[codec::index_of(session.role)][codec::index_of(ending)];
  std::size_t removed_workers = 0;
  if (session.role == Role::gateway) {
    auto& gateway = static_cast<Gateway&>(session);
    removed_workers = registry_.remove_all(gateway);
    scheduler_.gateway_ended(gateway, ending);
    outbox_.close(gateway, ending);
    topics_.erase(gateway.topic);
    session.space->gateways.erase(session.name);
  } else if (session.role == Role::broker) {
    auto& broker = static_cast<Broker&>(session);
    scheduler_.broker_ended(broker, ending);
    outbox_.close(broker, ending);
    session.space->brokers.erase(session.name);
  }
  sessions_.erase(sessions_.find(session.token));
  return removed_workers;
}

void Core::close_if_deserted(Namespace& space) {
  if (space.permanent || !space.brokers.empty()) return;
  while (!space.sessions.empty()) erase_session(space.sessions.front(), Ending::namespace_closed);
  while (!space.remnants.empty()) remnants_.erase(space.remnants.begin()->second);
  namespaces_.erase(namespaces_.find(space.name));
}

void Core::drain() {
  if (draining()) return;
  scheduler_.start_draining();
  drain_deadline_ = clock_.now() + config_.limits.drain_timeout;
  for (auto& [name, space] : namespaces_) {
    for (auto& [broker_name, broker] : space.brokers) scheduler_.return_for_drain(*broker, false);
  }
}

void Core::finish_drain_if_due() {
  if (!draining() || finished_) return;
  const bool quiet = leases_.running_jobs() == 0 && memory_.events_bytes == 0;
  if (!quiet && clock_.now() < drain_deadline_) return;
  for (auto& [name, space] : namespaces_) {
    for (auto& [broker_name, broker] : space.brokers) scheduler_.return_for_drain(*broker, true);
    while (!space.sessions.empty()) erase_session(space.sessions.front(), Ending::shutdown);
  }
  finished_ = flush_again_ = true;
}

void Core::flush_pushes(Transport& transport) {
  flush_again_ = false;
  outbox_.flush_pushes(transport, clock_.now());
}

void Core::flush_events(Transport& transport) {
  for (Broker* broker : outbox_.flush_events(transport, clock_.now())) end(*broker, Ending::disconnected);

  // Results can outgrow their jobs. The margin spares a broker that reads them as fast as they come.
  const Limits& limits = config_.limits;
  const std::size_t margin_bytes = 8 * mebibyte + limits.max_job_bytes;
  while (memory_.total_bytes() > limits.job_memory_bytes + margin_bytes && memory_.events_bytes > margin_bytes) {
    end(*outbox_.most_backed_up_broker(), Ending::slow);
  }
  finish_drain_if_due();
}

Sample Core::sample() const {
  Sample sample{.namespaces = {},
                .sessions_ended = sessions_ended_,
                .job_memory_bytes = memory_.total_bytes(),
                .job_memory_limit_bytes = config_.limits.job_memory_bytes,
                .draining = draining()};
  for (const auto& [name, space] : namespaces_) sample.namespaces.push_back(sample_of(space, clock_));
  return sample;
}

}  // namespace jobstream::core
