#include "bus/session/session.hpp"

#include "codec/base/marks.hpp"

namespace jobstream::bus {
namespace {

using namespace std::chrono_literals;
using codec::Incoming;

/// The first attempt is short, so that a silent sidecar is reported within two seconds.
constexpr Millis first_greeting_timeout = 1500ms;
constexpr Millis later_greeting_timeout = 3s;
constexpr Millis shortest_greeting_timeout = 500ms;
constexpr Millis bye_timeout = 1s;
constexpr Millis withheld_dial_pause = 100ms;
constexpr std::size_t max_unanswered_bytes = 4 * mebibyte;
/// Heartbeats go on while their replies wait behind a long message, but stay well within libzmq's queue of 1,000.
constexpr std::size_t max_unanswered_with_heartbeats = 512;
/// That is 64 kbit/s, the slowest link that a request is given time to cross.
constexpr std::size_t slowest_bytes_per_ms = 8;
/// The kernel notes the arrival of bytes in ticks.
constexpr Millis silence_precision = 50ms;

}  // namespace

Session::Session(Setup setup) : setup_(std::move(setup)), random_(static_cast<std::uint32_t>(setup_.seed)) {}

void Session::advance(Instant now) {
  now_ = now;
  if (is_open()) check_timeouts();
  if (phase_ == Phase::greeting) check_greeting_timeout();
  if (phase_ == Phase::leaving && now >= phase_deadline_) finish(Notice::Kind::closed, "bye", "left " + endpoint());
  if (!is_over()) on_timer();
  if (phase_ == Phase::waiting_to_dial && now >= phase_deadline_) dial();
  flush(now);
}

void Session::flush(Instant now) {
  now_ = now;
  if (!is_open()) return;
  write_requests();
  if (is_open() && now - last_request_at_ >= welcome_.heartbeat) send_heartbeat();
}

void Session::send_heartbeat() {
  last_request_at_ = now_;
  if (unanswered_.size() >= max_unanswered_with_heartbeats) return;
  codec::RequestDraft heartbeat = codec::draft_heartbeat({});
  // If the last one is still open, the next message is late, and only a reply can show that the sidecar hears us.
  unanswered_.empty() && may_fold(heartbeat) ? send_folded(std::move(heartbeat), {}) : send(std::move(heartbeat), {});
}

Instant Session::next_due() const {
  if (is_over()) return never;
  if (!is_open()) return phase_deadline_;
  return std::min({last_request_at_ + welcome_.heartbeat, reply_due_at(), numbered_due_at()});
}

Instant Session::reply_due_at() const {
  if (awaited_count_ == 0) return never;
  const auto awaited = std::ranges::find(unanswered_, false, &Unanswered::may_be_folded);
  std::size_t size_bytes = awaited->size_bytes;
  for (auto before = unanswered_.begin(); before != awaited; ++before) size_bytes += before->size_bytes;
  // A sender cannot see how far its request has got, since a proxy may have taken it all. But a sidecar that hears
  // nothing ends the session, so its numbered messages vouch for the time that a large request takes.
  const Millis crossing(last_numbered_at_ == never ? 0 : size_bytes / slowest_bytes_per_ms);
  return std::max(awaiting_reply_since_ + crossing, command_bytes_at_) + welcome_.session_timeout;
}

Instant Session::numbered_due_at() const {
  return last_numbered_at_ == never ? never : last_numbered_at_ + welcome_.session_timeout;
}

bool Session::is_receiving_long_push() const {
  // A slow link delivers in bursts.
  constexpr Millis longest_gap = 500ms;
  return is_open() && setup_.wire.push_silence().value_or(longest_gap) < longest_gap;
}

void Session::note_partial_messages() {
  const auto command_silence = setup_.wire.command_silence();
  if (command_silence && now_ - *command_silence > awaiting_reply_since_ + silence_precision) {
    command_bytes_at_ = now_ - *command_silence;
    if (setup_.role == codec::Role::broker) last_numbered_at_ = std::max(last_numbered_at_, command_bytes_at_);
  }
  if (const auto silence = setup_.wire.push_silence()) last_numbered_at_ = std::max(last_numbered_at_, now_ - *silence);
}

void Session::check_timeouts() {
  if (now_ < std::min(reply_due_at(), numbered_due_at())) return;
  note_partial_messages();
  const bool unanswered = now_ >= reply_due_at();
  if (!unanswered && now_ < numbered_due_at()) return mark<"a client waits for a long message">();
  mark<"a client times out">();
  reconnect("doubt", std::string(unanswered ? "no reply" : "no message") + " came for " +
                         std::to_string(welcome_.session_timeout.count()) + " ms");
}

void Session::check_greeting_timeout() {
  if (now_ < phase_deadline_) return;
  // The reply may be on its way, with a long list of remembered keys.
  if (const auto silence = setup_.wire.command_silence()) phase_deadline_ = now_ - *silence + shortest_greeting_timeout;
  if (now_ >= phase_deadline_) retry_dial("unreachable", "it does not answer");
}

void Session::dial() {
  if (!may_dial()) {
    phase_deadline_ = now_ + withheld_dial_pause;
    return;
  }
  const Connection& connection = setup_.connection;
  phase_ = Phase::greeting;
  last_request_at_ = now_;
  const Millis timeout =
      setup_.greeting_timeout.value_or(failed_dials_ == 0 ? first_greeting_timeout : later_greeting_timeout);
  // TCP takes a second to repeat a lost SYN, so a new connection finds a healed network sooner than an old one does.
  const std::optional<Millis> hold_left = shortest_hold_left();
  phase_deadline_ = now_ + (hold_left ? std::clamp(*hold_left / 4, shortest_greeting_timeout, timeout) : timeout);
  // Only a broker's first session can find jobs that this process does not know of.
  codec::Hello hello{.role = setup_.role,
                     .name = connection.name,
                     .space = connection.namespace_name,
                     .session_timeout = longer_timeout_ ? longer_timeout_ : connection.session_timeout,
                     .create = setup_.create_namespace,
                     .list_remembered = setup_.role == codec::Role::broker && sessions_opened_ == 0};
  complete_hello(hello);
  setup_.wire.dial(codec::draft_hello(hello).finish(next_id_++, {}));
}

void Session::on_command_message(std::string_view body, Instant now) {
  now_ = now;
  try {
    codec::read_incoming(body, incoming_);
    if (incoming_.kind == Incoming::Kind::unknown) return;
    if (incoming_.kind != Incoming::Kind::events)
      return phase_ == Phase::greeting ? on_greeting(incoming_) : on_reply(incoming_);
    if (phase_ == Phase::greeting || incoming_.epoch != welcome_.epoch || !accept_seq(incoming_.seq)) return;
    if (incoming_.roster) on_roster(*incoming_.roster);
    on_controls(incoming_.controls);
    on_events(incoming_.events);
    note_ending(incoming_.ended);
  } catch (const codec::Refusal& error) {
    on_unreadable(error);
  } catch (const ValueError& error) {
    on_unreadable(error);
  }
}

void Session::on_unreadable(const std::exception& error) {
  on_connection_fault(std::string("it sent what this client cannot read: ") + error.what(), now_);
}

void Session::on_push_message(std::string_view body, Instant now) {
  now_ = now;
  try {
    codec::read_push(body, push_);
  } catch (const codec::Refusal& error) {
    return on_unreadable(error);
  }
  const bool is_keep_alive = push_.jobs.empty() && last_seq_ > 0 && now - last_numbered_at_ > welcome_.heartbeat / 2;
  if (!is_open() || !accept_seq(push_.seq)) return;
  // The heartbeat then needs no wake-up of its own, and a fleet's reach the sidecar together.
  if (is_keep_alive && now - last_request_at_ > welcome_.heartbeat / 8) last_request_at_ = now - welcome_.heartbeat;
  on_folded(push_.folded);
  on_push(push_);
  note_ending(push_.ended);
}

bool Session::accept_seq(std::uint64_t seq) {
  if (seq != last_seq_ + 1) {
    mark<"a client sees a gap in seq">();
    reconnect("doubt", "message " + std::to_string(last_seq_ + 1) + " was lost");
    return false;
  }
  last_seq_ = seq;
  last_numbered_at_ = now_;
  return true;
}

void Session::note_ending(std::string_view reason) {
  if (reason.empty()) return;
  if (reason == "deposed") {
    mark<"a leader is deposed">();
    return finish(Notice::Kind::failed, reason,
                  setup_.connection.name + " is deposed at " + endpoint() + ": it has a leader with a higher term");
  }
  const std::string hint =
      reason == "replaced" ? "; is another process using the name " + setup_.connection.name + '?' : "";
  reconnect(reason, "the sidecar ended it (" + codec::printable(reason) + ')' + hint);
}

void Session::on_greeting(const codec::Incoming& reply) {
  if (reply.kind == Incoming::Kind::error) {
    const std::string cause = codec::printable(reply.message) + " (" + codec::printable(reply.code) + ')';
    // A namespace may yet be created for a gateway, or again for whoever has been in it before.
    const bool may_appear = setup_.role == codec::Role::gateway || sessions_opened_ > 0;
    if (reply.code == "draining" || reply.code == "limit_exceeded" ||
        (reply.code == "unknown_namespace" && may_appear)) {
      return retry_dial(reply.code, cause);
    }
    return finish(Notice::Kind::failed, reply.code, endpoint() + " refused the session: " + cause);
  }
  welcome_ = codec::read_welcome(reply.body);
  setup_.wire.close_abandoned();
  phase_ = Phase::open;
  alive_at_ = last_request_at_;
  opened_at_ = last_request_at_ = now_;
  last_numbered_at_ = setup_.role == codec::Role::broker ? now_ : never;
  last_seq_ = failed_dials_ = 0;
  ++sessions_opened_;
  notify(Notice::Kind::connected, "", "connected to " + endpoint() + " as " + setup_.connection.name);
  on_open();
}

void Session::on_reply(const codec::Incoming& reply) {
  // This reply cannot say what was folded before it.
  if (reply.code == "unknown_session") return reconnect(reply.code, "the sidecar no longer knows it");
  on_folded(reply.folded);
  if (unanswered_.empty() || reply.id != unanswered_.front().id) {
    mark<"a client misses a reply">();
    return reconnect("doubt", "a reply was lost");
  }
  finish_oldest_request(reply);
  if (!unanswered_.empty() && unanswered_.front().is_folded) mark<"a folded reply has overtaken an earlier one">();
  on_folded(std::nullopt);
}

void Session::on_folded(const std::optional<codec::Folded>& folded) {
  if (folded) {
    for (Unanswered& request : unanswered_) request.is_folded |= request.may_be_folded && folded->contains(request.id);
  }
  while (!unanswered_.empty() && unanswered_.front().is_folded)
    finish_oldest_request({.kind = Incoming::Kind::ok, .id = unanswered_.front().id});
}

void Session::finish_oldest_request(const codec::Incoming& reply) {
  const Unanswered request = std::move(unanswered_.front());
  unanswered_.pop_front();
  unanswered_bytes_ -= request.size_bytes;
  if (!request.may_be_folded) --awaited_count_;
  awaiting_reply_since_ = now_;
  alive_at_ = request.sent_at;
  if (request.on_reply) request.on_reply(reply);
}

void Session::send(codec::RequestDraft request, OnReply on_reply, std::string_view worker_id) {
  if (awaited_count_++ == 0) awaiting_reply_since_ = now_;
  enqueue(std::move(request), {.on_reply = std::move(on_reply)}, worker_id);
}

void Session::send_folded(codec::RequestDraft request, OnReply on_reply) {
  request.field("fold", true);
  enqueue(std::move(request), {.on_reply = std::move(on_reply), .may_be_folded = true}, {});
}

bool Session::may_fold(const codec::RequestDraft& request) const {
  // What waits for a message that may be long in coming must leave the other requests their room.
  constexpr std::size_t max_requests = codec::max_unanswered_requests / 4;
  return welcome_.features.folding && last_seq_ > 0 && unanswered_.size() < max_requests &&
         unanswered_bytes_ + request.size_bytes() <= codec::batch_bytes;
}

void Session::enqueue(codec::RequestDraft request, Unanswered entry, std::string_view worker_id) {
  entry.id = next_id_++;
  codec::Buffer body = request.finish(entry.id, welcome_.session);
  entry.size_bytes = body.size();
  entry.sent_at = last_request_at_ = now_;
  unanswered_bytes_ += body.size();
  unanswered_.push_back(std::move(entry));
  setup_.wire.send(worker_id, std::move(body));
}

void Session::forget_unanswered() {
  unanswered_.clear();
  unanswered_bytes_ = awaited_count_ = 0;
}

bool Session::has_request_room() const {
  // Two places are kept for a heartbeat and `bye`.
  return is_open() && unanswered_.size() + 2 < codec::max_unanswered_requests &&
         unanswered_bytes_ < max_unanswered_bytes;
}

bool Session::has_item_room(const codec::RequestDraft& request, std::size_t item_bytes) const {
  const std::size_t limit_bytes = std::min(request_batch_bytes(), welcome_.max_message_bytes);
  return request.item_count() == 0 ||
         request.size_bytes() + item_bytes + codec::RequestDraft::overhead_bytes <= limit_bytes;
}

std::size_t Session::max_item_bytes() const {
  return std::min(welcome_.max_job_bytes, welcome_.max_message_bytes - codec::RequestDraft::overhead_bytes);
}

bool Session::should_send_batch(std::size_t ready_bytes, std::size_t batches_unanswered) const {
  return has_request_room() && (batches_unanswered == 0 || ready_bytes >= request_batch_bytes());
}

void Session::subscribe() {
  last_numbered_at_ = now_;
  setup_.wire.subscribe(welcome_.push, welcome_.topic);
}

void Session::leave(Instant now) {
  now_ = now;
  if (phase_ == Phase::leaving || is_over()) return;
  const auto left = [this] { finish(Notice::Kind::closed, "bye", "left " + endpoint()); };
  if (!is_open()) return left();
  send(codec::RequestDraft(codec::Op::bye), [left](const codec::Incoming& /*reply*/) { left(); });
  phase_ = Phase::leaving;
  phase_deadline_ = now + bye_timeout;
}

void Session::on_connection_fault(const std::string& cause, Instant now) {
  now_ = now;
  if (phase_ == Phase::greeting) return retry_dial("unreachable", cause);
  reconnect("unreachable", cause);
}

void Session::on_authentication_failure(const std::string& cause) {
  finish(Notice::Kind::failed, "authentication_failed", "authentication failed at " + endpoint() + ": " + cause);
}

void Session::on_suspected_wrong_key(const std::string& cause, Instant now) {
  if (phase_ != Phase::greeting) return on_connection_fault(cause, now);
  now_ = now;
  phase_ = Phase::waiting_to_dial;
  phase_deadline_ = now + within_holds(backoff(failed_dials_++, 100ms, 4s));
  notify(Notice::Kind::disconnected, "authentication_failed", "authentication failed at " + endpoint() + ": " + cause);
  setup_.wire.abandon(false);
}

void Session::reconnect(std::string_view code, const std::string& cause) {
  if (phase_ == Phase::leaving) return finish(Notice::Kind::closed, "bye", "left " + endpoint());
  if (!is_open()) return;
  // Two live processes with one name replace each other, and must do so ever more slowly.
  if (now_ - opened_at_ > welcome_.session_timeout) short_sessions_ = 0;
  phase_ = Phase::waiting_to_dial;
  lost_at_ = now_;
  notify(Notice::Kind::disconnected, code, "lost the session with " + endpoint() + ": " + cause);
  setup_.wire.abandon(true);
  // A sidecar that hears only whole requests would end every session before a large one had crossed.
  if (Millis(unanswered_bytes_ / slowest_bytes_per_ms) < welcome_.session_timeout) {
    longer_timeout_.reset();
  } else if (code == codec::name_of(codec::Ending::heartbeats_missed)) {
    longer_timeout_ = std::min(2 * welcome_.session_timeout, codec::max_session_timeout);
  }
  forget_unanswered();
  on_lost();
  const Millis pause = backoff(short_sessions_++, 10ms, welcome_.session_timeout);
  phase_deadline_ = now_ + (code == "replaced" ? pause : within_holds(pause));
}

void Session::retry_dial(std::string_view code, const std::string& cause) {
  phase_ = Phase::waiting_to_dial;
  phase_deadline_ = now_ + within_holds(backoff(failed_dials_++, 20ms, 1s));
  notify(Notice::Kind::disconnected, code,
         (code == "unreachable" ? "cannot reach " : "waiting for ") + endpoint() + ": " + cause);
  setup_.wire.abandon(false);
}

Millis Session::backoff(std::uint32_t failures, Millis first, Millis longest) {
  if (failures == 0) return 0ms;
  const Millis ceiling = std::min<Millis>(first * (1U << std::min(failures - 1, 20U)), longest);
  return ceiling - Millis(random_() % static_cast<std::uint64_t>(ceiling.count() / 2 + 1));
}

Millis Session::within_holds(Millis pause) const {
  const std::optional<Millis> hold_left = shortest_hold_left();
  if (!hold_left) return pause;
  // The floor keeps the dials few when many holds run out one after another.
  const Millis floor = std::max(2ms, std::chrono::duration_cast<Millis>(now_ - lost_at_) / 50);
  return std::min({pause, std::max(*hold_left / 4, floor), 250ms});
}

void Session::finish(Notice::Kind kind, std::string_view code, const std::string& message) {
  if (is_over()) return;
  phase_ = Phase::over;
  notify(kind, code, message);
  setup_.wire.abandon(false);
  setup_.wire.close_abandoned();
  forget_unanswered();
  on_over();
}

void Session::notify_refusal(std::string_view what, std::string_view code, std::string_view message) {
  notify(Notice::Kind::refused, code,
         endpoint() + " refused " + std::string(what) + ": " + codec::printable(message) + " (" +
             codec::printable(code) + ')');
}

void Session::notify_no_steering(std::string_view consequence) {
  if (std::exchange(no_steering_told_in_, sessions_opened_) == sessions_opened_) return;
  notify(Notice::Kind::refused, "unsupported",
         "the sidecar at " + endpoint() + " is too old, and " + std::string(consequence));
}

void Session::notify(Notice::Kind kind, std::string_view code, const std::string& message) {
  if (message == last_notice_.message) return;
  last_notice_ = {kind, endpoint(), std::string(code), message};
  setup_.notices.push_back(last_notice_);
}

}  // namespace jobstream::bus
