#pragma once

#include <functional>
#include <list>
#include <map>
#include <set>

#include "bus/zmq/endpoint.hpp"
#include "bus/zmq/keys.hpp"
#include "bus/zmq/socket.hpp"
#include "bus/zmq/socket_file.hpp"
#include "bus/zmq/stall_watch.hpp"

namespace jobstream::bus {

/// Whether a peer with this numeric address is on our host.
bool is_local_address(std::string_view address);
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
    std::function<void(const std::string& public_key, const std::string& address)> on_unknown_key{};
    /// Called for every connection that ends. An unknown key does not count as a failed handshake.
    std::function<void(int fd, bool handshake_failed)> on_closed{};
  };

  /// What has become of an ipc socket whose file was deleted or replaced.
  struct Repair {
    Endpoint endpoint;
    /// Empty if the file has been made again.
    std::string problem;
  };

  /// An ipc subscriber that takes nothing for `subscriber_patience` is cut off.
  Listener(zmq::context_t& context, Options options, Millis subscriber_patience);

  /// Returns the endpoints as bound, in the same order. Throws std::runtime_error that names the endpoint.
  /// The command socket is bound first, and the push socket second.
  std::vector<Endpoint> bind(Socket& socket, const std::vector<Endpoint>& endpoints);
  /// Answers handshakes, reports failed ones, and notes which connections have closed. Call it after each poll.
  void on_poll();
  /// Must be called before the sockets given to bind() are destroyed. It removes their ipc files.
  void close();

  /// Call these two a few times a second.
  void disconnect_stalled_subscribers(Instant now) { ipc_subscribers_.check(now); }
  std::vector<Repair> repair_socket_files(Instant now);

  void note_subscriber(const zmq::message_t& subscription);
  /// The topics whose first subscriber has hung up since the last call.
  std::vector<std::string> take_hung_up_topics();
  /// Cuts the push connections of keys that are no longer admitted.
  void disconnect_removed_subscribers();

  /// Whether the latest command connection with this descriptor is known to have closed.
  [[nodiscard]] bool was_closed(int fd) const { return closed_fds_.contains(fd); }
  [[nodiscard]] bool has_keys() const { return options_.keys.has_value(); }
  [[nodiscard]] const std::vector<Socket*>& sockets() const { return sockets_; }

 private:
  struct Subscriber {
    std::string key;
    std::string peer_address;
  };

  struct IpcListener {
    IpcListener(Socket& owner, const Endpoint& address) : socket(owner), endpoint(address), file(address.path) {}

    Socket& socket;
    Endpoint endpoint;
    SocketFile file;
    Instant lost_at = never;
  };

  Endpoint bind_ipc(Socket& socket, const Endpoint& endpoint);
  Endpoint bind_tcp(Socket& socket, const Endpoint& endpoint);
  void answer(const std::vector<std::string>& request);
  void read_events(Monitor& monitor);
  void note_closed(Monitor& monitor, int fd);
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
  std::list<IpcListener> ipc_listeners_;
  bool are_pushes_on_ipc_ = false;
  StallWatch ipc_subscribers_;
  /// The monitors whose latest event is a failed handshake. The next one names the connection.
  std::set<const Monitor*> failing_;
  std::vector<Socket*> sockets_{&zap_};
  std::map<int, Subscriber> subscribers_by_fd_;
};

}  // namespace jobstream::bus
