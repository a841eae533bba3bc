#include "sidecar/core/sessions/sessions.hpp"

#include "codec/base/marks.hpp"

namespace jobstream::core {
namespace {

using codec::Code;
using codec::Refusal;
using codec::Role;

constexpr int ticks_per_keep_alive = 14;

[[noreturn]] void reject_over_limit(std::size_t limit, std::string_view things) {
  throw Refusal(Code::limit_exceeded, "the sidecar has its limit of " + std::to_string(limit) + ' ' +
                                          std::string(things) + "; raise --max-" + std::string(things));
}

Instant last_report_due_at(const Session& session) {
  return session.role == Role::gateway ? static_cast<const Gateway&>(session).last_report_due_at : never;
}

}  // namespace

Session* Sessions::predecessor_of(const codec::Hello& hello) const {
  const auto space = namespaces_.find(hello.space);
  if (space == namespaces_.end() || hello.role == Role::operator_) return nullptr;
  if (hello.role == Role::gateway) return find_in(space->second.gateways, hello.name);
  return find_in(space->second.brokers, hello.name);
}

void Sessions::check_admission(const codec::Hello& hello, bool draining) const {
  if (hello.session_timeout && *hello.session_timeout < 2 * limits_.heartbeat_interval) {
    codec::reject_range("session_timeout_ms", static_cast<std::uint64_t>(2 * limits_.heartbeat_interval.count()),
                        codec::max_session_timeout.count());
  }
  if (hello.role == Role::broker && draining) throw Refusal(Code::draining, "the sidecar is shutting down");
  if (!namespaces_.contains(hello.space)) {
    if (hello.role != Role::broker || !hello.create) {
      throw Refusal(Code::unknown_namespace, "there is no namespace " + codec::quote(hello.space));
    }
    if (namespaces_.size() >= limits_.max_namespaces) reject_over_limit(limits_.max_namespaces, "namespaces");
  }
  if (const codec::Term term = highest_term(hello); hello.term != codec::no_term && hello.term < term) {
    throw Refusal(Code::deposed, "broker " + codec::quote(hello.name) + " is led in term " + std::to_string(term) +
                                     ", which is later than " + std::to_string(hello.term));
  }
  if (!has_room_for(hello.role) && predecessor_of(hello) == nullptr) {
    reject_over_limit(limits_.max_sessions, "sessions");
  }
}

/// Gateways come in numbers, and must not keep out the broker that feeds them or the operator who would evict them.
bool Sessions::has_room_for(Role role) const {
  return (role == Role::gateway ? size() : count_by_role_[codec::index_of(role)]) < limits_.max_sessions;
}

codec::Term Sessions::highest_term(const codec::Hello& hello) const {
  const auto space = namespaces_.find(hello.space);
  if (hello.role != Role::broker || space == namespaces_.end()) return codec::no_term;
  const Broker* leader = find_in(space->second.brokers, hello.name);
  const auto deposal = space->second.deposals.find(hello.name);
  const bool is_deposed = deposal != space->second.deposals.end() && clock_.now() < deposal->second.forgotten_at;
  return std::max(leader != nullptr ? leader->term : codec::no_term,
                  is_deposed ? deposal->second.term : codec::no_term);
}

void Sessions::note_deposal(const Broker& broker, codec::Term term) const {
  auto& deposals = broker.space->deposals;
  std::erase_if(deposals, [this](const auto& entry) { return entry.second.forgotten_at <= clock_.now(); });
  // A client dials again within its session timeout.
  deposals[broker.name] = {term, clock_.now() + 2 * broker.timeout};
}

Namespace& Sessions::open_namespace(std::string_view name) {
  Namespace& space = namespaces_[std::string(name)];
  if (!space.name.empty()) return space;
  space.name = name;
  space.serial = ++namespaces_opened_;
  space.attendance.young_until = clock_.now() + limits_.reclaim_window;
  return space;
}

void Sessions::await_broker(Namespace& space) {
  if (space.in_deserted.is_linked()) return;
  space.closes_at = clock_.now() + limits_.result_retention;
  deserted_.push_back(space);
}

Namespace* Sessions::next_to_close() {
  const auto found = std::ranges::find_if(
      deserted_, [&](const Namespace& space) { return space.closes_at <= clock_.now() || space.remembered_jobs == 0; });
  return found == deserted_.end() ? nullptr : &*found;
}

Session& Sessions::open(const codec::Hello& hello, const codec::Envelope& envelope, std::string_view principal) {
  Namespace& space = open_namespace(hello.space);
  std::unique_ptr<Session> session;
  const std::string epoch = random_hex(1);
  if (hello.role == Role::gateway) {
    auto gateway = std::make_unique<Gateway>();
    gateway->name = hello.name;
    gateway->topic = codec::topic_of(space.name, hello.name, epoch);
    space.gateways.emplace(gateway->name, gateway.get());
    by_topic_.emplace(gateway->topic, gateway.get());
    if (hello.features.confirmations) space.reporters.emplace(next_serial_, gateway.get());
    session = std::move(gateway);
  } else if (hello.role == Role::broker) {
    auto broker = std::make_unique<Broker>();
    broker->name = hello.name;
    broker->envelope = envelope;
    broker->progress = hello.progress;
    broker->term = hello.term;
    space.in_deserted.unlink();
    space.brokers.emplace(broker->name, broker.get());
    session = std::move(broker);
  } else {
    session = std::make_unique<Session>();
    session->name = hello.name;
  }
  session->role = hello.role;
  session->features = hello.features;
  session->features.folding &= hello.role == Role::gateway;
  session->serial = next_serial_++;
  session->space = &space;
  session->epoch = epoch;
  session->token = random_hex(2);
  session->principal = principal;
  session->timeout = hello.session_timeout.value_or(limits_.heartbeat_timeout);
  session->heard_at = session->sent_at = clock_.now();
  space.sessions.push_back(*session);
  ++count_by_role_[codec::index_of(hello.role)];
  schedule(*session, session->heard_at + session->timeout);
  const std::string_view token = session->token;
  return *by_token_.emplace(token, std::move(session)).first->second;
}

void Sessions::erase(Session& session) {
  if (session.role == Role::gateway) {
    by_topic_.erase(static_cast<Gateway&>(session).topic);
    session.space->gateways.erase(session.name);
    session.space->reporters.erase(session.serial);
  }
  if (session.role == Role::broker) session.space->brokers.erase(session.name);
  --count_by_role_[codec::index_of(session.role)];
  by_token_.erase(by_token_.find(session.token));
}

std::string Sessions::random_hex(int words) {
  std::string hex;
  for (; words > 0; --words) {
    std::uint64_t bits = random_();
    for (int digit = 0; digit < 16; ++digit, bits >>= 4U) hex += "0123456789abcdef"[bits & 0xfU];
  }
  return hex;
}

void Sessions::note_command(Session& session, ConnectionId connection) {
  session.heard_at = clock_.now();
  session.connection = connection;
  if (session.role != Role::gateway) return;
  auto& gateway = static_cast<Gateway&>(session);
  if (gateway.is_disconnecting() && gateway.last_report_due_at == never) await_last_reports(gateway);
}

void Sessions::await_last_reports(Gateway& gateway) {
  // The transport gives up on a silent subscriber after the sidecar's timeout, but the gateway may have a longer one.
  const bool is_cut_off = clock_.since(gateway.heard_at) >= limits_.heartbeat_timeout;
  gateway.last_report_due_at = is_cut_off ? never : clock_.now() + limits_.last_report_timeout;
  if (!gateway.is_disconnecting()) disconnecting_.push_back(gateway);
  schedule(gateway, gateway.heard_at + gateway.timeout);
}

Instant Sessions::times_out_at(const Session& session) {
  // No timeout is shorter than this, and most are long enough for a few looks at the connection.
  const bool is_late = clock_.since(session.heard_at) >= 2 * limits_.heartbeat_interval;
  const Instant busy_at = is_late ? arrivals_.last_busy_at(session.connection) : Instant();
  if (busy_at > session.heard_at && session.heard_at + session.timeout <= clock_.now())
    mark<"a long request keeps its session alive">();
  return std::max(session.heard_at, busy_at) + session.timeout;
}

/// Keep-alives come a little more often than heartbeats are due, so that a gateway can answer each with one. They fall
/// on a grid, because a fleet's keep-alives cost half as much when many share a turn.
Instant Sessions::keep_alive_due_at(const Session& session) const {
  const Instant::duration tick = Instant::duration(limits_.heartbeat_interval) * 49 / 50 / ticks_per_keep_alive;
  const Instant latest = session.sent_at + ticks_per_keep_alive * tick;
  return latest - latest.time_since_epoch() % tick;
}

void Sessions::hasten_keep_alive(Session& session) {
  // That leaves a large fleet's next jobs the time to come, and to bring the message with them.
  const Instant::duration interval = limits_.heartbeat_interval;
  session.sent_at = std::min(session.sent_at, clock_.now() - interval + interval / 5);
  if (keep_alive_due_at(session) < session.due_at) due_.place(session, keep_alive_due_at(session));
}

void Sessions::schedule(Session& session, Instant timeout_at) {
  due_.place(session, std::min({timeout_at, keep_alive_due_at(session), last_report_due_at(session)}));
}

/// Hearing from a peer or sending to it only notes the time, so a timer often finds that nothing is due yet.
std::optional<Sessions::Overdue> Sessions::next_overdue() {
  const Instant now = clock_.now();
  while (next_due() <= now) {
    Session& session = due_.front();
    if (last_report_due_at(session) <= now) return Overdue{&session, codec::Ending::disconnected};
    const Instant timeout_at = times_out_at(session);
    if (timeout_at <= now) {
      mark<"a session misses its heartbeats">();
      return Overdue{&session, codec::Ending::heartbeats_missed};
    }
    if (keep_alive_due_at(session) <= now) outbox_.keep_alive(session, now);
    schedule(session, timeout_at);
  }
  return std::nullopt;
}

std::vector<std::string> Sessions::tokens_of(const std::function<bool(const Session&)>& condition) const {
  std::vector<std::string> tokens;
  for (const Session& session : due_) {
    if (condition(session)) tokens.push_back(session.token);
  }
  return tokens;
}

}  // namespace jobstream::core
