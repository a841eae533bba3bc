#include "sidecar/server/service.hpp"

#include <algorithm>

#include "bus/zmq/keys.hpp"
#include "sidecar/server/log_lines.hpp"

namespace jobstream::server {
namespace {

using codec::Code;
using codec::name_of;
using codec::Op;
using codec::Refusal;
using log::Level;

/// The envelope's last identity frame.
std::string_view worker_id_of(const codec::Envelope& envelope) {
  std::string_view identity;
  std::size_t size_bytes = 0;
  for (const std::string& frame : envelope) {
    if (!frame.empty()) identity = frame;
    size_bytes += frame.size();
  }
  if (envelope.size() > codec::max_envelope_frames || size_bytes > codec::max_envelope_bytes) {
    throw Refusal(Code::malformed, "the envelope is over 8 frames or 8 KiB");
  }
  if (identity.empty() || identity.front() == '\0') {
    throw Refusal(Code::missing_identity,
                  "the peer has no identity; set the socket's routing ID, or send a worker ID frame");
  }
  return identity;
}

void publish(core::Output::Pushes& pushes, Transport& transport) {
  for (core::Message& message : pushes.messages) {
    if (!transport.publish(*pushes.topic, message.body, pushes.maybe_unread + pushes.sent_count)) return;
    ++pushes.sent_count;
  }
}

std::size_t count_results(std::span<const core::Message> messages) {
  std::size_t count = 0;
  for (const core::Message& message : messages) count += message.results.size();
  return count;
}

}  // namespace

void Service::write_log() {
  for (const core::LogEntry& entry : core_.take_log()) log_entry(entry);
}

void Service::handle(const codec::Envelope& envelope, std::string_view body, std::string_view principal,
                     core::ConnectionId connection) {
  core_.on_request(connection);
  const codec::Request request = codec::read_request(body);
  if (reply_count_ == replies_.size()) replies_.emplace_back();
  Reply& reply = replies_[reply_count_];
  reply.envelope = envelope;
  reply.session.clear();
  reply.folded.reset();
  Code code = Code::ok;
  try {
    const codec::Result result = run(request, reply, principal, connection);
    if (request.op == Op::status) {
      reply.status = std::make_unique<core::StatusWalk>(core_.find_session(reply.session)->space->name,
                                                        codec::StatusWriter::for_reply(request.id));
      if (behind_status_.empty()) work_on(reply);
    } else if (!request.fold || !codec::is_bare(result) || !core_.fold_reply(reply.session, request)) {
      reply.body = codec::write_ok(request.id, result);
    }
  } catch (const Refusal& refusal) {
    code = refusal.code();
    reply.body = codec::write_error(request.id, refusal);
    log::write(Level::debug, "refused {} ({}): {}", name_of(request.op), name_of(code), refusal.what());
  }
  ++command_counts_[codec::index_of(request.op)][codec::index_of(code)];
  if (reply.body.size() == 0 && !reply.status) return;
  if (reply.folded) core_.on_folded_in_reply(reply.session);
  ++reply_count_;
  unsent_reply_bytes_ += reply.body.size();
}

codec::Result Service::run(const codec::Request& request, Reply& reply, std::string_view principal,
                           core::ConnectionId connection) {
  const std::string_view worker_id = worker_id_of(reply.envelope);
  if (const auto* hello = std::get_if<codec::Hello>(&request.arguments)) {
    codec::Welcome welcome = greet(*hello, reply.envelope, principal, connection);
    reply.session = welcome.session;
    return welcome;
  }
  core::Session* session = request.op == Op::hello ? nullptr : core_.find_session(request.session.value_or(""));
  if (request.refusal) {
    const bool addressed = request.session && request.op != Op::hello && request.op != Op::unknown;
    if (request.refusal->code() == Code::malformed || (!addressed && session == nullptr))
      throw Refusal(*request.refusal);
  }
  if (session == nullptr) throw Refusal(Code::unknown_session, "the session is unknown or has ended; send hello");
  if (!Access::may_use_session(principal, session->principal, session->role)) {
    throw Refusal(Code::forbidden, "the session was opened with another key, or from a local connection");
  }
  if (request.op == Op::drain && session->role == codec::Role::operator_ && !access_.allows_drain(principal)) {
    throw Refusal(Code::forbidden, "drain takes a key whose namespaces are *");
  }
  reply.session = session->token;
  if (session->features.folding) reply.folded = static_cast<core::Gateway*>(session)->pushes.folded;
  if (!log::enabled(Level::debug)) return core_.execute(*session, request, worker_id, connection);

  const std::string peer = describe_peer(session->role, session->space->name, session->name);
  codec::Result result = core_.execute(*session, request, worker_id, connection);
  log_command(peer, request, worker_id, result);
  return result;
}

codec::Welcome Service::greet(const codec::Hello& hello, const codec::Envelope& envelope, std::string_view principal,
                              core::ConnectionId connection) {
  if (!access_.allows(principal, hello.role, hello.space)) {
    throw Refusal(
        Code::forbidden,
        principal == bus::remote_principal
            ? fmt::format("without keys, only a local peer may take the role {}", name_of(hello.role))
            : fmt::format("this key may not take the role {} in namespace {}", name_of(hello.role), hello.space));
  }
  codec::Welcome welcome = core_.hello(hello, envelope, principal, connection);
  // The end of a session that this one replaced is logged first.
  write_log();
  log::write(level_for(hello.role), "{}: session {} opened", describe_peer(hello.role, hello.space, hello.name),
             welcome.epoch);
  return welcome;
}

bool Service::work_on(Reply& reply) {
  if (!reply.status) return true;
  auto body = reply.status->step(core_.namespaces(), core_.clock());
  if (!body) return false;
  reply.body = std::move(*body);
  reply.status.reset();
  return true;
}

void Service::send(Reply& reply, Transport& transport) {
  if (reply.folded) codec::add_folded(reply.body, *reply.folded);
  if (transport.send(reply.envelope, reply.body, Transport::Traffic::urgent) == Transport::Delivery::no_room) {
    slow_sessions_.push_back(reply.session);
  }
  reply.body = {};
}

bool Service::is_disconnecting(const std::string& token) const {
  const core::Session* session = core_.find_session(token);
  return session != nullptr && session->role == codec::Role::gateway &&
         static_cast<const core::Gateway*>(session)->is_disconnecting();
}

void Service::send_replies(Transport& transport) {
  constexpr std::size_t max_replies_behind_status = 1024;
  const auto route = [&](Reply& reply) {
    const auto is_ahead = [&](const Reply& other) { return other.envelope.front() == reply.envelope.front(); };
    if (is_disconnecting(reply.session)) {
      to_disconnecting_.push_back(std::exchange(reply, {}));
    } else if (!reply.status && std::ranges::none_of(behind_status_, is_ahead)) {
      send(reply, transport);
    } else if (behind_status_.size() < max_replies_behind_status) {
      behind_status_.push_back(std::exchange(reply, {}));
    } else {
      slow_sessions_.push_back(std::exchange(reply, {}).session);
    }
  };
  for (Reply& reply : std::exchange(to_disconnecting_, {})) route(reply);
  for (Reply& reply : std::span(replies_).first(std::exchange(reply_count_, 0))) route(reply);
  unsent_reply_bytes_ = 0;
  for (; !behind_status_.empty() && work_on(behind_status_.front()); behind_status_.pop_front())
    send(behind_status_.front(), transport);
}

void Service::send_events(core::Output::Events& events, Transport& transport) {
  const auto traffic = events.broker != nullptr ? Transport::Traffic::events : Transport::Traffic::urgent;
  for (core::Message& message : events.messages) {
    const auto delivery = transport.send(*events.envelope, message.body, traffic);
    events.connection_gone = delivery == Transport::Delivery::gone;
    if (delivery != Transport::Delivery::sent) break;
    ++events.sent_count;
  }
  if (events.broker == nullptr) {
    unsent_results_ += count_results(events.messages.subspan(events.sent_count));
  } else if (!events.broker->receipts.empty() || count_results(events.messages.first(events.sent_count)) > 0) {
    transport.on_results_sent(*events.broker);
  }
}

void Service::flush(Transport& transport, bool holds_pushes) {
  core::Output& output = core_.take_output(holds_pushes);
  for (core::Output::Pushes& pushes : output.pushes) publish(pushes, transport);
  send_replies(transport);
  for (core::Output::Events& events : output.events) send_events(events, transport);
  for (core::Output::Copy& copy : output.copies) transport.publish_copy(copy.topic, copy.body);
  core_.on_sent(output, transport.pinned_push_bytes());

  for (const std::string& token : std::exchange(slow_sessions_, {})) {
    if (core::Session* session = core_.find_session(token)) core_.end(*session, codec::Ending::slow);
  }
  write_log();
}

}  // namespace jobstream::server
