#include "bus/zmq/dialer.hpp"

#include <thread>

#include "bus/zmq/socket_file.hpp"
#include "bus/zmq/spare_descriptors.hpp"

namespace jobstream::bus {
namespace {

bool is_out_of_descriptors() { return count_spare_descriptors(1) == 0; }

constexpr const char* hung_up_in_handshake = "it hung up during the handshake";

}  // namespace

std::optional<ClientKeys> ClientKeys::load(const std::string& secret_key_file, const std::string& server_key_file,
                                           const std::string& second_server_key_file) {
  if (secret_key_file.empty() && server_key_file.empty() && second_server_key_file.empty()) return std::nullopt;
  if (secret_key_file.empty() || server_key_file.empty()) {
    throw std::invalid_argument("keys take both this client's secret key file and the sidecar's public key file");
  }
  ClientKeys keys{read_secret_certificate(secret_key_file), {read_certificate(server_key_file).public_key}};
  if (!second_server_key_file.empty()) keys.server_keys.push_back(read_certificate(second_server_key_file).public_key);
  return keys;
}

void Dialer::dial(const Endpoint& endpoint, Prepare prepare) {
  release();
  prepare_ = std::move(prepare);
  stage_ = Stage::looking_up;
  // A lookup that outlasted the last attempt is still good for this one.
  if (lookup_.valid() && looked_up_ == endpoint.to_string()) return;

  looked_up_ = endpoint.to_string();
  std::packaged_task<std::vector<Endpoint>()> task([endpoint] { return endpoint.look_up(); });
  lookup_ = task.get_future();
  if (!endpoint.needs_lookup()) return task();
  // A lookup cannot be cancelled, so its thread owns all that it touches and is never waited for.
  try {
    std::thread([slow_task = std::move(task), poller = poller_]() mutable {
      slow_task();
      poller->wake();
    }).detach();
  } catch (const std::system_error& error) {
    std::promise<std::vector<Endpoint>> failure;
    failure.set_exception(std::make_exception_ptr(std::system_error(error.code(), "no thread can look up its name")));
    lookup_ = failure.get_future();
  }
}

std::optional<DialFault> Dialer::advance() {
  try {
    return take_step();
  } catch (const zmq::error_t& error) {
    return DialFault{error.num() == EMFILE ? describe_descriptor_shortage() : error.what()};
  } catch (const std::exception& error) {  // a failed lookup
    return DialFault{is_out_of_descriptors() ? describe_descriptor_shortage() : error.what()};
  }
}

std::optional<DialFault> Dialer::take_step() {
  if (stage_ == Stage::looking_up) return finish_lookup();
  while (current_) {
    if (const auto mechanism = purpose_ == Purpose::probe ? probe_.advance(current_->socket) : std::nullopt) {
      if (auto fault = on_mechanism(*mechanism)) return fault;
    }
    const auto event = current_->monitor.receive();
    if (!event) break;
    if (auto fault = on_event(*event)) return fault;
  }
  return std::nullopt;
}

std::optional<DialFault> Dialer::finish_lookup() {
  if (lookup_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return std::nullopt;
  stage_ = Stage::idle;
  untried_ = lookup_.get();
  std::rotate(untried_.begin(), untried_.begin() + static_cast<std::ptrdiff_t>(rotation_ % untried_.size()),
              untried_.end());
  connect_to_next_address();
  return std::nullopt;
}

void Dialer::connect_to_next_address() {
  address_ = untried_.front();
  untried_.erase(untried_.begin());
  server_keys_tried_ = 0;
  connect(Purpose::first_try);
}

void Dialer::connect(Purpose purpose) {
  purpose_ = purpose;
  current_ = std::make_unique<MonitoredSocket>(
      context_, purpose == Purpose::probe ? zmq::socket_type::stream : type_,
      ZMQ_EVENT_CONNECTED | ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED |
          ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL);
  poller_->watch(current_->socket.fd());
  poller_->watch(current_->monitor.socket().fd());
  zmq::socket_t& socket = current_->socket.raw();
  // Turning reconnection off altogether would discard the messages that came just before the connection closed.
  constexpr int an_hour_ms = 3'600'000;
  socket.set(zmq::sockopt::reconnect_ivl, an_hour_ms);
  socket.set(zmq::sockopt::ipv6, address_.is_ipv6());
  enable_tcp_keepalive(current_->socket);
  if (purpose == Purpose::probe) {
    probe_ = {};
    socket.connect(address_.to_string());
  } else {
    set_identity(socket);
    socket.connect(address_.to_string());
    prepare_(current_->socket);
  }
  stage_ = Stage::dialling;
}

void Dialer::set_identity(zmq::socket_t& socket) const {
  if (type_ == zmq::socket_type::dealer) socket.set(zmq::sockopt::routing_id, "c-" + random_id());
  if (!uses_keys()) return;
  socket.set(zmq::sockopt::curve_serverkey, keys_->server_keys[server_key_index_]);
  socket.set(zmq::sockopt::curve_publickey, keys_->own.public_key);
  socket.set(zmq::sockopt::curve_secretkey, keys_->own.secret_key);
}

std::optional<DialFault> Dialer::on_event(Monitor::Event event) {
  switch (event.kind) {
    case ZMQ_EVENT_CONNECTED:
      stage_ = Stage::handshaking;
      fd_ = static_cast<int>(event.value);
      break;
    case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
      dead_ends_ = 0;
      stage_ = Stage::connected;
      break;
    case ZMQ_EVENT_CONNECT_RETRIED: return on_refusal();
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
      dead_ends_ = 0;
      return DialFault{"the sidecar's authorized keys do not include " + (keys_ ? keys_->own.public_key : "us"),
                       DialFault::Kind::authentication_failed};
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
      if (event.value != ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH) break;
      dead_ends_ = 0;
      return mechanism_mismatch();
    default: return on_hang_up();
  }
  return std::nullopt;
}

std::optional<DialFault> Dialer::on_refusal() {
  // libzmq reports a connection that it had no descriptor for as refused too.
  if (is_out_of_descriptors()) return DialFault{describe_descriptor_shortage()};
  if (!untried_.empty()) {
    connect_to_next_address();
    return std::nullopt;
  }
  // A frozen sidecar's queue of connections fills up, which on `ipc://` libzmq reports as it does a refusal.
  if (!address_.is_ipc() || probe_unix_socket(address_.path) != 0) ++dead_ends_;
  return DialFault{"no connection was accepted"};
}

// A sidecar that cannot decrypt our greeting hangs up without a word, and one with another mechanism often does. So
// does a dying sidecar, or a proxy with nothing behind it. A probe tells them apart: only a live sidecar answers it
// with its mechanism. A proxy that cuts some connections and passes others still looks like a wrong key.
std::optional<DialFault> Dialer::on_hang_up() {
  if (connected()) return DialFault{"the connection closed"};
  ++dead_ends_;
  if (purpose_ == Purpose::probe) return DialFault{hung_up_in_handshake};
  if (uses_keys()) {
    server_key_index_ = (server_key_index_ + 1) % keys_->server_keys.size();
    if (++server_keys_tried_ < keys_->server_keys.size()) {
      connect(purpose_);
      return std::nullopt;
    }
  }
  if (purpose_ == Purpose::first_try) {
    connect(Purpose::probe);
    return std::nullopt;
  }
  if (!uses_keys()) return DialFault{hung_up_in_handshake};
  return DialFault{"the server key is not this sidecar's, or a proxy cuts the handshake",
                   DialFault::Kind::suspected_wrong_key};
}

std::optional<DialFault> Dialer::on_mechanism(MechanismProbe::Mechanism mechanism) {
  using enum MechanismProbe::Mechanism;
  if (mechanism == other) return DialFault{"what listens there is not a sidecar"};
  dead_ends_ = 0;
  if ((mechanism == curve) != uses_keys()) return mechanism_mismatch();
  // The hang-up may have come from this sidecar's predecessor, so only another one counts against the server key.
  server_keys_tried_ = 0;
  connect(Purpose::confirmation);
  return std::nullopt;
}

DialFault Dialer::mechanism_mismatch() const {
  return {uses_keys() ? "this client has keys, and the sidecar has none"
                      : "the sidecar requires keys, and this client has none",
          DialFault::Kind::authentication_failed};
}

std::unique_ptr<Dialer::MonitoredSocket> Dialer::release() {
  if (stage_ == Stage::dialling || stage_ == Stage::handshaking) ++rotation_;
  stage_ = Stage::idle;
  return std::move(current_);
}

void Dialer::note(int ready_fd) {
  if (!current_) return;
  current_->socket.note(ready_fd);
  current_->monitor.socket().note(ready_fd);
}

bool Dialer::has_input() {
  if (stage_ == Stage::looking_up) return lookup_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return current_ && (current_->socket.has_input() || current_->monitor.socket().has_input());
}

}  // namespace jobstream::bus
