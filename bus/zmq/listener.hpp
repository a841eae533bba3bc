#pragma once

#include <functional>
#include <list>
#include <map>
#include <set>

#include "bus/zmq/endpoint.hpp"
#include "bus/zmq/keys.hpp"
#include "bus/zmq/socket.hpp"

namespace jobstream::bus {

std::string_view principal_of(const zmq::message_t& frame);
/// The descriptor of the connection that a frame came on.
int descriptor_of(const zmq::message_t& frame);

/// Binds the sidecar's sockets, and decides who may connect to them by answering libzmq's ZAP requests.
class Listener {
 public:
  struct Options {
    /// With these, TCP peers must have a key that `admits` accepts.
    std::optional<KeyPair> keys{};
    std::function<bool(std::string_view public_key)> admits{};
    /// `reason` is `unknown_key` or `bad_handshake`.
    std::function<void(std::string_view reason, const std::string& detail)> on_rejection{};
  };

  Listener(zmq::context_t& context, Options options);

  /// Returns the endpoints as bound, in the same order. Throws std::runtime_error that names the endpoint.
  std::vector<Endpoint> bind(Socket& socket, const std::vector<Endpoint>& endpoints);
  /// Answers handshakes, reports failed ones, and notes which connections have closed. Call it after each poll.
  void on_poll();
  /// Must be called before the sockets given to bind() are destroyed. It removes their ipc files, as libzmq does not.
  void close();

  void note_subscriber(const zmq::message_t& subscription);
  /// The topics whose first subscriber has hung up since the last call. The push socket must be bound last.
  std::vector<std::string> take_hung_up_topics();
  /// Cuts the push connections of keys that are no longer admitted.
  void disconnect_removed_subscribers();

  /// Whether the latest connection with this descriptor is known to have closed.
  [[nodiscard]] bool was_closed(int fd) const { return closed_fds_.contains(fd); }
  [[nodiscard]] bool has_keys() const { return options_.keys.has_value(); }
  [[nodiscard]] const std::vector<Socket*>& sockets() const { return sockets_; }

 private:
  struct Subscriber {
    std::string key;
    std::string peer_address;
  };

  Endpoint bind_ipc(Socket& socket, const Endpoint& endpoint);
  Endpoint bind_tcp(Socket& socket, const Endpoint& endpoint);
  void answer(const std::vector<std::string>& request);
  void read_events(Monitor& monitor);
  void note_hang_up(int fd);

  zmq::context_t& context_;
  Options options_;
  Socket zap_;
  /// An epoll instance that watches the subscribers' connections.
  Descriptor hang_ups_;
  std::list<Monitor> monitors_;
  std::set<int> closed_fds_;
  std::map<int, std::string> topics_by_fd_;
  std::vector<std::string> hung_up_topics_;
  std::vector<std::string> ipc_paths_;
  std::vector<Socket*> sockets_{&zap_};
  std::map<int, Subscriber> subscribers_by_fd_;
};

}  // namespace jobstream::bus
