#include "bus/zmq/listener.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

namespace jobstream::bus {
namespace {

constexpr std::string_view ipc_domain = "ipc";
constexpr std::string_view tcp_domain = "tcp";

/// Not all of 127/8: service meshes pass remote traffic on from addresses such as 127.0.0.6.
bool is_local_address(std::string_view address) {
  return address == "127.0.0.1" || address == "::1" || address == "::ffff:127.0.0.1";
}

/// libzmq deletes whatever is at an ipc path, be it a live socket or someone's file.
void require_unused(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) throw std::runtime_error("a file that is not a socket is in the way");
  const auto probe = Descriptor::checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket");
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(static_cast<char*>(address.sun_path), sizeof address.sun_path - 1);
  if (connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 || errno == EAGAIN) {
    throw std::system_error(EADDRINUSE, std::generic_category());
  }
}

/// Raw bytes that tell one TCP connection from a later one with the same descriptor.
std::string peer_address_of(int fd) {
  std::string address(sizeof(sockaddr_storage), '\0');
  auto size = static_cast<socklen_t>(address.size());
  return getpeername(fd, reinterpret_cast<sockaddr*>(address.data()), &size) == 0 ? address : "";
}

}  // namespace

std::string_view principal_of(const zmq::message_t& frame) {
  const char* user_id = zmq_msg_gets(frame.handle(), "User-Id");
  return user_id != nullptr ? user_id : remote_principal;
}

int descriptor_of(const zmq::message_t& frame) { return zmq_msg_get(frame.handle(), ZMQ_SRCFD); }

Listener::Listener(zmq::context_t& context, Options options)
    : context_(context),
      options_(std::move(options)),
      zap_(context, zmq::socket_type::router),
      hang_ups_(Descriptor::checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")) {
  zap_.raw().bind("inproc://zeromq.zap.01");
}

std::vector<Endpoint> Listener::bind(Socket& socket, const std::vector<Endpoint>& endpoints) {
  const int failures = has_keys() ? ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL : 0;
  Monitor& monitor = monitors_.emplace_back(context_, socket, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED | failures);
  sockets_.push_back(&monitor.socket());
  std::vector<Endpoint> bound(endpoints.size());
  // A listener keeps the options that it was bound with, so the plain ones go first, before CURVE is turned on.
  for (const bool ipc : {true, false}) {
    // A domain also keeps stray HTTP from being read as ZMTP 1.0.
    socket.raw().set(zmq::sockopt::zap_domain, ipc ? ipc_domain : tcp_domain);
    for (std::size_t index = 0; index < endpoints.size(); ++index) {
      const Endpoint& endpoint = endpoints[index];
      if (endpoint.is_ipc() != ipc) continue;
      try {
        bound[index] = ipc ? bind_ipc(socket, endpoint) : bind_tcp(socket, endpoint);
      } catch (const std::exception& error) {
        throw std::runtime_error("cannot listen on " + endpoint.to_string() + ": " + error.what());
      }
    }
  }
  return bound;
}

Endpoint Listener::bind_ipc(Socket& socket, const Endpoint& endpoint) {
  if (has_keys() && endpoint.path.starts_with('@'))
    throw std::runtime_error("an abstract socket has no file mode to guard it");
  require_unused(endpoint.path);
  // The mode is all that guards the socket, so it must be right from the first moment.
  const mode_t usual_mask = umask(0117);
  const int result = zmq_bind(socket.raw().handle(), endpoint.to_string().c_str());
  umask(usual_mask);
  if (result != 0) throw zmq::error_t();
  if (!endpoint.path.starts_with('@')) ipc_paths_.push_back(endpoint.path);
  return endpoint;
}

Endpoint Listener::bind_tcp(Socket& socket, const Endpoint& endpoint) {
  zmq::socket_t& raw = socket.raw();
  if (options_.keys) {
    raw.set(zmq::sockopt::curve_server, true);
    raw.set(zmq::sockopt::curve_secretkey, options_.keys->secret_key);
  }
  const Endpoint address = endpoint.look_up().front();
  raw.set(zmq::sockopt::ipv6, address.is_ipv6());
  raw.bind(address.to_string());
  return Endpoint::parse(raw.get(zmq::sockopt::last_endpoint));
}

void Listener::close() {
  monitors_.clear();
  for (const std::string& path : std::exchange(ipc_paths_, {})) unlink(path.c_str());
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
    if (event->kind == ZMQ_EVENT_ACCEPTED) {
      closed_fds_.erase(fd);
    } else if (event->kind == ZMQ_EVENT_DISCONNECTED) {
      closed_fds_.insert(fd);
      note_hang_up(fd);
      // Its last messages may have arrived since the poll.
      monitor.watched().assume_readable();
    } else {
      options_.on_rejection("bad_handshake", "a peer without keys, or with the wrong server key");
    }
  }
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
    if (!admitted) options_.on_rejection("unknown_key", "the key " + principal + " from " + request[address]);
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
