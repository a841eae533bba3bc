#include "bus/runtime/socket_wire.hpp"

namespace jobstream::bus {

void report_fault(Session& session, const DialFault& fault, Instant now) {
  switch (fault.kind) {
    case DialFault::Kind::connection: return session.on_connection_fault(fault.cause, now);
    case DialFault::Kind::suspected_wrong_key: return session.on_suspected_wrong_key(fault.cause, now);
    case DialFault::Kind::authentication_failed: return session.on_authentication_failure(fault.cause);
  }
}

SocketWire::SocketWire(zmq::context_t& context, Endpoint endpoint, const std::optional<ClientKeys>& keys,
                       const std::shared_ptr<Poller>& poller)
    : endpoint_(std::move(endpoint)),
      commands_(context, zmq::socket_type::dealer, keys, poller),
      pushes_(context, zmq::socket_type::sub, keys, poller) {}

void SocketWire::dial(codec::Buffer hello) {
  commands_.dial(endpoint_, [body = std::string(hello.view())](Socket& socket) { socket.send(body, false); });
}

void SocketWire::send(std::string_view worker_id, codec::Buffer body) {
  Socket& socket = *commands_.socket();
  // If this fails the connection is gone, which the monitor is about to say.
  if (!worker_id.empty() && socket.send(worker_id, true) != 0) return;
  zmq::message_t frame = to_frame(std::move(body));
  socket.send(frame, false);
}

void SocketWire::subscribe(const std::string& push_endpoint, const std::string& topic) {
  try {
    Endpoint push = Endpoint::parse_remote(push_endpoint);
    if (push.is_wildcard())
      push.host = endpoint_.is_ipc() ? (push.is_ipv6() ? "::1" : "127.0.0.1") : commands_.address().host;
    push_endpoint_ = push.to_string();
    pushes_.prefer_server_key_of(commands_);
    pushes_.dial(push, [topic](Socket& socket) { socket.raw().set(zmq::sockopt::subscribe, topic); });
  } catch (const std::invalid_argument& error) {
    bad_push_endpoint_ = error.what();
  }
}

void SocketWire::abandon(bool keep_open) {
  std::array sockets{commands_.release(), pushes_.release()};
  if (keep_open) abandoned_ = std::move(sockets);
  bad_push_endpoint_.reset();
}

void SocketWire::pump(Instant now) {
  pump(pushes_, &Session::on_push_message, now);
  pump(commands_, &Session::on_command_message, now);
  if (const auto problem = std::exchange(bad_push_endpoint_, std::nullopt))
    session_->on_connection_fault(*problem, now);
}

void SocketWire::pump(Dialer& dialer, void (Session::*on_message)(std::string_view, Instant), Instant now) {
  constexpr int messages_per_turn = 16;
  zmq::message_t frame;
  // The session may abandon the socket on any message.
  for (int left = messages_per_turn; dialer.socket() != nullptr && dialer.socket()->receive(frame);) {
    if (frame.more()) continue;
    (session_->*on_message)(frame.to_string_view(), now);
    if (--left == 0) return;
  }
  auto fault = dialer.advance();
  if (!fault) return;
  if (&dialer == &pushes_) fault->cause.insert(0, "on its push socket " + push_endpoint_ + ", ");
  report_fault(*session_, *fault, now);
}

void SocketWire::note(int ready_fd) {
  commands_.note(ready_fd);
  pushes_.note(ready_fd);
}

}  // namespace jobstream::bus
