#include "bus/runtime/shared_connection.hpp"

#include "bus/runtime/socket_wire.hpp"
#include "codec/base/invariant.hpp"

namespace jobstream::bus {

RoutedWire::RoutedWire(SharedConnection& connection) : connection_(connection) { connection_.wires_.push_back(this); }

RoutedWire::~RoutedWire() {
  connection_.by_route_.erase(route_);
  std::erase(connection_.wires_, this);
}

void RoutedWire::dial(codec::Buffer hello) {
  // One session's doubt is no reason to end the others, unless none of them has heard anything since it last asked.
  if (changes_at_last_send_ == connection_.changes_) connection_.drop({"its shared connection has gone silent"});
  route_ = std::to_string(++connection_.routes_made_);
  connection_.by_route_.emplace(route_, this);
  hello_ = std::move(hello);
  connection_.has_hellos_ = true;
  changes_at_last_send_ = connection_.changes_;
}

void RoutedWire::send(std::string_view /*worker_id*/, codec::Buffer body) {
  if (fault_) return;
  changes_at_last_send_ = connection_.changes_;
  Socket& socket = *connection_.dialer_.socket();
  // If this fails the connection is gone, which the monitor is about to say.
  if (socket.send(route_, true) != 0) return;
  zmq::message_t frame = to_frame(std::move(body));
  socket.send(frame, false);
}

void RoutedWire::subscribe(const std::string& /*push_endpoint*/, const std::string& /*topic*/) {
  invariant(false, "only brokers share a connection");
}

void RoutedWire::abandon(bool /*keep_open*/) {
  connection_.by_route_.erase(route_);
  route_.clear();
  hello_.reset();
  fault_.reset();
}

std::optional<Millis> RoutedWire::command_silence() const { return connection_.dialer_.silence(); }

SharedConnection::SharedConnection(zmq::context_t& context, Endpoint endpoint, const std::optional<ClientKeys>& keys,
                                   const std::shared_ptr<Poller>& poller)
    : endpoint_(std::move(endpoint)), keys_(keys), dialer_(context, zmq::socket_type::dealer, keys, poller) {}

bool SharedConnection::goes_to(const Endpoint& endpoint, const std::optional<ClientKeys>& keys) const {
  if (endpoint.to_string() != endpoint_.to_string() || keys.has_value() != keys_.has_value()) return false;
  return !keys || (keys->own.secret_key == keys_->own.secret_key && keys->server_keys == keys_->server_keys);
}

void SharedConnection::pump(Instant now) {
  if (!is_dialled_ && has_hellos_ && now >= next_dial_at_) dial(now);
  if (receive(now)) {
    if (const auto fault = dialer_.advance()) drop(*fault);
  }
  if (has_faults_) report_faults(now);
  if (has_hellos_ && dialer_.connected()) send_hellos();
}

Instant SharedConnection::next_due() const {
  if (has_faults_ || (has_hellos_ && dialer_.connected())) return {};
  return has_hellos_ && !is_dialled_ ? next_dial_at_ : never;
}

void SharedConnection::dial(Instant now) {
  // Each session backs off by itself, and hundreds of them together would dial without a pause.
  constexpr Millis dial_interval(100);
  next_dial_at_ = now + dial_interval;
  is_dialled_ = true;
  // Each session limits its own unanswered requests, and their sum is above libzmq's default.
  dialer_.dial(endpoint_, [](Socket& socket) { socket.raw().set(zmq::sockopt::sndhwm, 0); });
}

bool SharedConnection::receive(Instant now) {
  constexpr int messages_per_turn = 64;
  Session* session = nullptr;
  zmq::message_t frame;
  for (int left = messages_per_turn; dialer_.socket() != nullptr && dialer_.socket()->receive(frame);) {
    if (frame.more()) {
      const auto found = by_route_.find(frame.to_string_view());
      session = found == by_route_.end() ? nullptr : found->second->session_;
      continue;
    }
    ++changes_;
    abandoned_.reset();
    if (session != nullptr) std::exchange(session, nullptr)->on_command_message(frame.to_string_view(), now);
    if (--left == 0) return false;
  }
  return true;
}

void SharedConnection::send_hellos() {
  has_hellos_ = false;
  for (RoutedWire* wire : wires_) {
    if (auto hello = std::exchange(wire->hello_, std::nullopt)) wire->send({}, std::move(*hello));
  }
}

void SharedConnection::drop(const DialFault& fault) {
  const bool was_connected = dialer_.connected();
  auto socket = dialer_.release();
  if (was_connected) abandoned_ = std::move(socket);
  ++changes_;
  is_dialled_ = has_hellos_ = false;
  for (const auto& [route, wire] : by_route_) wire->fault_ = fault;
  has_faults_ = true;
}

void SharedConnection::report_faults(Instant now) {
  has_faults_ = false;
  for (RoutedWire* wire : wires_) {
    if (const auto fault = std::exchange(wire->fault_, std::nullopt)) report_fault(*wire->session_, *fault, now);
  }
}

}  // namespace jobstream::bus
