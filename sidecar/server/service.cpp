#include "sidecar/server/service.hpp"

#include <algorithm>

#include "bus/zmq/keys.hpp"
#include "sidecar/server/log.hpp"

namespace jobstream::server {
namespace {

using codec::Code;
using codec::name_of;
using codec::Op;
using codec::quote;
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

std::string describe(const core::Session& session) {
  return fmt::format("{} {}/{}", name_of(session.role), session.space->name, session.name);
}

/// Operators come and go with each command, and are not worth a line at `info`.
Level level_for(codec::Role role) { return role == codec::Role::operator_ ? Level::debug : Level::info; }

void log_command(const std::string& peer, const codec::Request& request, std::string_view worker_id,
                 const codec::Result& result) {
  const std::string_view op = name_of(request.op);
  if (const auto* added = std::get_if<codec::AddWorker>(&request.arguments)) {
    log::write(Level::debug, "{}: {} worker_id={} job_type={} capacity={} stream={}", peer, op, quote(worker_id),
               quote(added->registration.job_type), added->capacity, std::get<codec::Added>(result).stream);
  } else if (const auto* removal = std::get_if<codec::RemoveWorker>(&request.arguments)) {
    std::string target = request.op == Op::remove_worker ? " worker_id=" + quote(worker_id) : "";
    if (removal->stream) target = " job_type=" + quote(removal->stream->job_type);
    log::write(Level::debug, "{}: {}{} removed={}", peer, op, target, std::get<codec::Removed>(result).workers);
  } else if (const auto* query = std::get_if<codec::FindWorkers>(&request.arguments)) {
    log::write(Level::debug, "{}: {} job_type={}", peer, op, quote(query->job_type));
  } else if (request.op == Op::reclaim || request.op == Op::evict || request.op == Op::drain) {
    log::write(Level::debug, "{}: {}", peer, op);
  }
}

void log_push(const core::Lease& lease) {
  const core::Job& job = *lease.job;
  const Key key = job.key().to_key();
  log::write(Level::trace, "{}: pushed key={} job_type={} broker={} worker_id={} attempt={}",
             describe(*lease.worker->gateway), key.is_text() ? quote(key.text()) : key.to_string(),
             quote(job.queue->type->name), job.broker->name, quote(lease.worker->id), job.attempt);
}

}  // namespace

Service::Service(core::Core& core, const Access& access) : core_(core), access_(access) {
  if (log::enabled(Level::trace)) core.observe_pushes(log_push);
  core.observe_endings([](const core::Session& session, codec::Ending ending) {
    log::write(level_for(session.role), "{}: session {} ended ({})", describe(session), session.epoch, name_of(ending));
  });
}

void Service::handle(const codec::Envelope& envelope, std::string_view body, std::string_view principal) {
  const codec::Request request = codec::read_request(body);
  if (reply_count_ == replies_.size()) replies_.emplace_back();
  Reply& reply = replies_[reply_count_++];
  reply.envelope = envelope;
  reply.session.clear();
  Code code = Code::ok;
  try {
    const codec::Result result = run(request, reply, principal);
    if (request.op == Op::status) {
      reply.status = std::make_unique<core::StatusWalk>(core_.find_session(reply.session)->space->name,
                                                        codec::StatusWriter::for_reply(request.id));
      if (held_back_.empty()) work_on(reply);
    } else {
      reply.body = codec::write_ok(request.id, result);
    }
  } catch (const Refusal& refusal) {
    code = refusal.code();
    reply.body = codec::write_error(request.id, refusal);
    log::write(Level::debug, "refused {} ({}): {}", name_of(request.op), name_of(code), refusal.what());
  }
  ++command_counts_[codec::index_of(request.op)][codec::index_of(code)];
  unsent_reply_bytes_ += reply.body.size();
}

codec::Result Service::run(const codec::Request& request, Reply& reply, std::string_view principal) {
  const std::string_view worker_id = worker_id_of(reply.envelope);
  if (const auto* hello = std::get_if<codec::Hello>(&request.arguments)) {
    codec::Welcome welcome = greet(*hello, reply.envelope, principal);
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
  if (!log::enabled(Level::debug)) return core_.execute(*session, request, worker_id);

  const std::string peer = describe(*session);
  codec::Result result = core_.execute(*session, request, worker_id);
  log_command(peer, request, worker_id, result);
  return result;
}

codec::Welcome Service::greet(const codec::Hello& hello, const codec::Envelope& envelope, std::string_view principal) {
  if (!access_.allows(principal, hello.role, hello.space)) {
    throw Refusal(
        Code::forbidden,
        principal == bus::remote_principal
            ? fmt::format("without keys, only a local peer may take the role {}", name_of(hello.role))
            : fmt::format("this key may not take the role {} in namespace {}", name_of(hello.role), hello.space));
  }
  codec::Welcome welcome = core_.hello(hello, envelope, principal);
  log::write(level_for(hello.role), "{} {}/{}: session {} opened", name_of(hello.role), hello.space, hello.name,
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

void Service::send(Reply& reply, core::Transport& transport) {
  if (transport.send(reply.envelope, reply.body, core::Transport::Traffic::urgent) ==
      core::Transport::Delivery::no_room) {
    slow_sessions_.push_back(reply.session);
  }
  reply.body = {};
}

void Service::flush(core::Transport& transport) {
  constexpr std::size_t max_held_back_replies = 1024;
  core_.flush_pushes(transport);
  for (Reply& reply : std::span(replies_).first(std::exchange(reply_count_, 0))) {
    const auto is_ahead = [&](const Reply& held) { return held.envelope.front() == reply.envelope.front(); };
    if (!reply.status && std::ranges::none_of(held_back_, is_ahead)) {
      send(reply, transport);
    } else if (held_back_.size() < max_held_back_replies) {
      held_back_.push_back(std::exchange(reply, {}));
    } else {
      slow_sessions_.push_back(std::exchange(reply, {}).session);
    }
  }
  unsent_reply_bytes_ = 0;
  for (; !held_back_.empty() && work_on(held_back_.front()); held_back_.pop_front())
    send(held_back_.front(), transport);

  for (const std::string& token : std::exchange(slow_sessions_, {})) {
    if (core::Session* session = core_.find_session(token)) core_.end(*session, codec::Ending::slow);
  }
  core_.flush_events(transport);
}

}  // namespace jobstream::server
