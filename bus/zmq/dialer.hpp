#pragma once

#include <functional>
#include <future>

#include "bus/zmq/endpoint.hpp"
#include "bus/zmq/keys.hpp"
#include "bus/zmq/mechanism_probe.hpp"
#include "bus/zmq/poller.hpp"
#include "bus/zmq/socket.hpp"
#include "bus/zmq/tcp_silence.hpp"

namespace jobstream::bus {

struct ClientKeys {
  /// All paths empty means no keys, and the last may be empty alone. Throws std::invalid_argument.
  static std::optional<ClientKeys> load(const std::string& secret_key_file, const std::string& server_key_file,
                                        const std::string& second_server_key_file);

  KeyPair own;
  /// A sidecar may have any of them.
  std::vector<std::string> server_keys;
};

struct DialFault {
  enum class Kind : std::uint8_t {
    connection,
    /// Only hang-ups point to it, and a flaky proxy can cause the same.
    suspected_wrong_key,
    /// The sidecar has said so itself.
    authentication_failed,
  };

  std::string cause;
  Kind kind = Kind::connection;
};

/// Makes one connection at a time, each on a new socket, and says when it fails. libzmq would instead reconnect
/// silently, try only a name's first address, and look the name up on the thread that serves every other socket.
class Dialer {
 public:
  /// Runs on each new socket, to subscribe or to queue a first message.
  using Prepare = std::function<void(Socket&)>;

  struct MonitoredSocket {
    MonitoredSocket(zmq::context_t& context, zmq::socket_type type, int events)
        : socket(context, type), monitor(context, socket, events) {}

    Socket socket;
    Monitor monitor;
  };

  /// `poller` watches each socket, and is woken when a lookup ends.
  Dialer(zmq::context_t& context, zmq::socket_type type, std::optional<ClientKeys> keys, std::shared_ptr<Poller> poller)
      : context_(context), type_(type), keys_(std::move(keys)), poller_(std::move(poller)) {}

  void dial(const Endpoint& endpoint, Prepare prepare);
  /// Moves the attempt on. Read socket() dry first, since a fault is the end of it.
  std::optional<DialFault> advance();
  /// Ends the attempt, and hands over its connection, which stays open as long as the caller keeps it.
  std::unique_ptr<MonitoredSocket> release();
  /// The next attempt starts with the server key that `other`, which has the same keys, used last.
  void prefer_server_key_of(const Dialer& other) { server_key_index_ = other.server_key_index_; }

  /// Null until there is an address to connect to, and during a probe.
  [[nodiscard]] Socket* socket() const { return current_ && purpose_ != Purpose::probe ? &current_->socket : nullptr; }
  [[nodiscard]] bool connected() const { return stage_ == Stage::connected; }
  [[nodiscard]] std::optional<Millis> silence() const { return connected() ? tcp_silence(fd_) : std::nullopt; }
  [[nodiscard]] const Endpoint& address() const { return address_; }
  /// How many connections were refused or hung up on since a sidecar last spoke. A frozen sidecar does neither.
  [[nodiscard]] std::uint32_t dead_ends() const { return dead_ends_; }

  void note(int ready_fd);
  bool has_input();

 private:
  enum class Stage : std::uint8_t { idle, looking_up, dialling, handshaking, connected };

  enum class Purpose : std::uint8_t { first_try, probe, confirmation };

  [[nodiscard]] bool uses_keys() const { return keys_ && !address_.is_ipc(); }
  void connect_to_next_address();
  void connect(Purpose purpose);
  void set_identity(zmq::socket_t& socket) const;
  std::optional<DialFault> take_step();
  std::optional<DialFault> on_refusal();
  std::optional<DialFault> on_hang_up();
  std::optional<DialFault> on_mechanism(MechanismProbe::Mechanism mechanism);
  [[nodiscard]] DialFault mechanism_mismatch() const;
  std::optional<DialFault> finish_lookup();
  std::optional<DialFault> on_event(Monitor::Event event);

  zmq::context_t& context_;
  zmq::socket_type type_;
  std::optional<ClientKeys> keys_;
  std::shared_ptr<Poller> poller_;
  Prepare prepare_;
  Stage stage_ = Stage::idle;
  Purpose purpose_ = Purpose::first_try;
  MechanismProbe probe_;
  /// It outlasts an attempt, so that the key which worked is tried first.
  std::size_t server_key_index_ = 0;
  /// For the present purpose.
  std::size_t server_keys_tried_ = 0;
  std::uint32_t dead_ends_ = 0;
  std::string looked_up_;
  std::future<std::vector<Endpoint>> lookup_;
  std::vector<Endpoint> untried_;
  Endpoint address_;
  /// The connection's descriptor, which libzmq owns.
  int fd_ = -1;
  /// Grows with each attempt that hangs, so that the next starts at another of the name's addresses.
  std::size_t rotation_ = 0;
  std::unique_ptr<MonitoredSocket> current_;
};

}  // namespace jobstream::bus
