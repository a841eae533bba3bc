#include "bus/zmq/listener.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

namespace jobstream::bus {
namespace {

constexpr std::string_view ipc_domain = "ipc";
constexpr std::string_view tcp_domain = "tcp";

/// Lets whoever deleted a socket's file finish: it may be clearing the folder, or starting our successor.
constexpr std::chrono::seconds repair_delay{2};

/// A listener keeps the options that it was bound with. `listener` is unset if libzmq is to make the socket.
void bind_without_keys(Socket& socket, const Endpoint& endpoint, Descriptor listener) {
  zmq::socket_t& raw = socket.raw();
  raw.set(zmq::sockopt::zap_domain, ipc_domain);
  if (raw.get(zmq::sockopt::mechanism) == ZMQ_CURVE) raw.set(zmq::sockopt::curve_server, false);
  raw.set(zmq::sockopt::use_fd, listener.release());
  raw.bind(endpoint.to_string());
  raw.set(zmq::sockopt::use_fd, -1);
}

void listen_on_file(Socket& socket, const Endpoint& endpoint, SocketFile& file) {
  bind_without_keys(socket, endpoint, file.listen(socket.raw().get(zmq::sockopt::backlog)));
}

/// Raw bytes that tell one TCP connection from a later one with the same descriptor.
std::string peer_address_of(int fd) {
  std::string address(sizeof(sockaddr_storage), '\0');
  auto size = static_cast<socklen_t>(address.size());
  return getpeername(fd, reinterpret_cast<sockaddr*>(address.data()), &size) == 0 ? address : "";
}

}  // namespace

// Not all of 127/8: service meshes pass remote traffic on from addresses such as 127.0.0.6.
bool is_local_address(std::string_view address) {
  return address == "127.0.0.1" || address == "::1" || address == "::ffff:127.0.0.1";
}

std::string_view principal_of(const zmq::message_t& frame) {
  const char* user_id = zmq_msg_gets(frame.handle(), "User-Id");
  return user_id != nullptr ? user_id : remote_principal;
}

int descriptor_of(const zmq::message_t& frame) { return zmq_msg_get(frame.handle(), ZMQ_SRCFD); }

Listener::Listener(zmq::context_t& context, Options options, Millis subscriber_patience)
    : context_(context),
      options_(std::move(options)),
      zap_(context, zmq::socket_type::router),
      hang_ups_(Descriptor::checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      ipc_subscribers_(subscriber_patience) {
  zap_.raw().bind("inproc://zeromq.zap.01");
}

std::vector<Endpoint> Listener::bind(Socket& socket, const std::vector<Endpoint>& endpoints) {
  const int failures = has_keys() ? ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL : 0;
  Monitor& monitor = monitors_.emplace_back(context_, socket, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED | failures);
  sockets_.push_back(&monitor.socket());
  are_pushes_on_ipc_ = endpoints.front().is_ipc();
  std::vector<Endpoint> bound;
  for (const Endpoint& endpoint : endpoints) {
    try {
      bound.push_back(endpoint.is_ipc() ? bind_ipc(socket, endpoint) : bind_tcp(socket, endpoint));
    } catch (const std::exception& error) {
      throw std::runtime_error("cannot listen on " + endpoint.to_string() + ": " + error.what());
    }
  }
  return bound;
}

Endpoint Listener::bind_ipc(Socket& socket, const Endpoint& endpoint) {
  if (!endpoint.path.starts_with('@')) {
    listen_on_file(socket, endpoint, ipc_listeners_.emplace_back(socket, endpoint).file);
  } else if (has_keys()) {
    throw std::runtime_error("an abstract socket has no file mode to guard it");
  } else {
    bind_without_keys(socket, endpoint, Descriptor());
  }
  return endpoint;
}

Endpoint Listener::bind_tcp(Socket& socket, const Endpoint& endpoint) {
  zmq::socket_t& raw = socket.raw();
  // A domain also keeps stray HTTP from being read as ZMTP 1.0.
  raw.set(zmq::sockopt::zap_domain, tcp_domain);
  if (options_.keys) {
    raw.set(zmq::sockopt::curve_server, true);
    raw.set(zmq::sockopt::curve_secretkey, options_.keys->secret_key);
  }
  Endpoint address = endpoint.look_up().front();
  raw.set(zmq::sockopt::ipv6, address.is_ipv6() || address.is_dual_stack);
  // libzmq's `*` is IPv4 alone on a host without IPv6.
  raw.bind(address.is_dual_stack ? "tcp://*:" + std::to_string(address.port) : address.to_string());
  address.port = Endpoint::parse(raw.get(zmq::sockopt::last_endpoint)).port;
  return address;
}

void Listener::close() {
  monitors_.clear();
  ipc_listeners_.clear();
}

// The old listener stays open, because unbinding it would also close the connections that it accepted.
std::vector<Listener::Repair> Listener::repair_socket_files(Instant now) {
  std::vector<Repair> repairs;
  for (IpcListener& each : ipc_listeners_) {
    each.lost_at = each.file.is_in_place() ? never : std::min(each.lost_at, now);
    if (each.lost_at > now - repair_delay) continue;
    Repair& repair = repairs.emplace_back(Repair{each.endpoint, ""});
    try {
      listen_on_file(each.socket, each.endpoint, each.file);
      each.lost_at = never;
    } catch (const std::exception& error) {
      repair.problem = error.what();
    }
  }
  return repairs;
}

void Listener::on_poll() {
  std::vector<std::string> request;
  for (zmq::message_t frame; zap_.receive(frame);) {
    request.push_back(frame.to_string());
    if (!frame.more()) answer(std::exchange(request, {}));
  }
  for (Monitor& monitor : monitors_) read_events(monitor);
}

void Listener::read_events(Monitor& monitor) {
  while (const auto event = monitor.receive()) {
    const auto fd = static_cast<int>(event->value);
    if (event->kind == ZMQ_EVENT_DISCONNECTED) {
      note_closed(monitor, fd);
    } else if (event->kind != ZMQ_EVENT_ACCEPTED) {
      failing_.insert(&monitor);
    } else if (&monitor == &monitors_.front()) {
      closed_fds_.erase(fd);
    } else if (are_pushes_on_ipc_) {
      ipc_subscribers_.add(fd);
    }
  }
}

void Listener::note_closed(Monitor& monitor, int fd) {
  if (&monitor == &monitors_.front()) {
    closed_fds_.insert(fd);
  } else {
    ipc_subscribers_.remove(fd);
  }
  note_hang_up(fd);
  if (has_keys()) options_.on_closed(fd, failing_.erase(&monitor) > 0);
  // Its last messages may have arrived since the poll.
  monitor.watched().assume_readable();
}

void Listener::note_hang_up(int fd) {
  if (auto entry = topics_by_fd_.extract(fd)) hung_up_topics_.push_back(std::move(entry.mapped()));
}

std::vector<std::string> Listener::take_hung_up_topics() {
  // The kernel knows first. Once libzmq has closed the descriptor, only the push socket's monitor does.
  for (epoll_event event{}; epoll_wait(hang_ups_.get(), &event, 1, 0) > 0;) note_hang_up(event.data.fd);
  Monitor& push_monitor = monitors_.back();
  push_monitor.socket().assume_readable();
  read_events(push_monitor);
  return std::exchange(hung_up_topics_, {});
}

void Listener::answer(const std::vector<std::string>& request) {
  enum Frame : std::uint8_t { route, delimiter, version, id, domain, address, routing_id, mechanism, credentials };
  std::string principal(request.at(domain) == ipc_domain || is_local_address(request.at(address)) ? local_principal
                                                                                                  : remote_principal);
  bool admitted = true;
  if (has_keys() && request[domain] != ipc_domain) {
    principal = request.size() > credentials ? key_to_text(request[credentials]) : "";
    admitted = options_.admits(principal);
    if (!admitted) options_.on_unknown_key(principal, request[address]);
  }
  for (const Frame repeated : {route, delimiter, version, id}) zap_.send(request[repeated], true);
  zap_.send(admitted ? "200" : "400", true);
  zap_.send("", true);
  zap_.send(principal, true);
  zap_.send("", false);
}

void Listener::note_subscriber(const zmq::message_t& subscription) {
  const int fd = descriptor_of(subscription);
  epoll_event hang_up{EPOLLRDHUP | EPOLLONESHOT, {.fd = fd}};
  // This fails if the connection is watched already, or has closed.
  if (epoll_ctl(hang_ups_.get(), EPOLL_CTL_ADD, fd, &hang_up) == 0)
    topics_by_fd_[fd] = subscription.to_string_view().substr(1);
  const std::string_view principal = principal_of(subscription);
  if (!is_key(principal)) return;
  subscribers_by_fd_[fd] = {std::string(principal), peer_address_of(fd)};
  // The key may have been removed between this peer's handshake and its subscription.
  if (!options_.admits(principal)) disconnect_removed_subscribers();
}

// libzmq has no call to drop one peer, but it copes with a connection that is shut down under it.
void Listener::disconnect_removed_subscribers() {
  std::erase_if(subscribers_by_fd_, [this](const auto& entry) {
    const auto& [fd, subscriber] = entry;
    if (subscriber.peer_address.empty() || peer_address_of(fd) != subscriber.peer_address) return true;
    if (options_.admits(subscriber.key)) return false;
    shutdown(fd, SHUT_RDWR);
    return true;
  });
}

}  // namespace jobstream::bus
