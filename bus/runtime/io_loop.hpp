#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "bus/runtime/home_process.hpp"
#include "bus/runtime/shared_connection.hpp"
#include "bus/runtime/socket_wire.hpp"
#include "bus/zmq/spare_descriptors.hpp"

namespace jobstream::bus {

/// A client's I/O thread, and the one lock over its sockets and state. Application threads take the lock and send
/// for themselves, which saves a lone job the wait for another thread to wake.
class IoLoop {
 public:
  using Lock = std::unique_lock<std::mutex>;
  /// Runs under the lock after each round of input, and returns when it must run next.
  using Turn = std::function<Instant(Instant now)>;
  /// Runs after each turn without the lock, so it may call the application. It too returns when it must run next.
  using AfterTurn = std::function<Instant()>;

  /// Throws std::invalid_argument for a bad name or key file, and std::system_error if descriptors are short.
  IoLoop(Connection connection, codec::Role role);
  IoLoop(const IoLoop&) = delete;
  IoLoop& operator=(const IoLoop&) = delete;
  ~IoLoop() { stop(); }

  void start(Turn turn, AfterTurn after_turn = {});
  /// Ends the thread after one more turn.
  void stop();

  /// Throws ForkError in a forked child, where the lock may be held for good.
  [[nodiscard]] Lock lock() {
    if (in_forked_child()) throw ForkError();
    return Lock(mutex_);
  }
  [[nodiscard]] bool in_forked_child() const { return !home_.is_current(); }
  [[nodiscard]] bool on_own_thread() const { return std::this_thread::get_id() == thread_.get_id(); }
  /// Notified after each turn.
  [[nodiscard]] std::condition_variable& changed() { return changed_; }

  // These need the lock.

  /// Makes a wire, and the session that `make` builds on it.
  template <class Make>
  auto& connect(const Endpoint& endpoint, Make&& make) {
    SocketWire& wire = wires_.emplace_back(context_, endpoint, keys_, wakeup_, recent_messages_);
    auto& session =
        make(Session::Setup{wire, notices_, endpoint.to_string(), connection_, role_, false, secure_random()});
    wire.attach(session);
    wake();
    return session;
  }
  /// The connection to this endpoint with these keys. Put a wire on it before unlocking, since it lasts only while it
  /// has one.
  SharedConnection& share(const Endpoint& endpoint, const std::optional<ClientKeys>& keys);
  void forget(const Session& session);
  /// For a session from connect().
  [[nodiscard]] const SocketWire& wire_of(const Session& session) const;
  void add_notice(Notice notice) {
    notices_.push_back(std::move(notice));
    wake();
  }
  /// What the sessions have reported since the last call.
  std::vector<Notice> take_notices() { return std::exchange(notices_, {}); }
  /// After a send or a change of timers on another thread: wakes the loop if it would otherwise sleep through
  /// something.
  void wake_if_needed(Instant next_due);
  void wake() { wakeup_->signal(); }

  /// Sends one request once there is a session, again if that is lost, and returns the bytes of an `ok`. Throws Error.
  std::string call(Lock& lock, Session& session, const std::function<codec::RequestDraft()>& draft, Millis timeout);

 private:
  void run(const Turn& turn, const AfterTurn& after_turn);
  bool has_input();
  /// `action` takes a SocketWire or a SharedConnection.
  template <class Action>
  void for_each_connection(Action&& action) {
    for (SocketWire& wire : wires_) action(wire);
    for (SharedConnection& connection : shared_connections_) action(connection);
  }

  HomeProcess home_;
  Connection connection_;
  codec::Role role_;
  std::optional<ClientKeys> keys_;
  std::mutex mutex_;
  std::condition_variable changed_;
  zmq::context_t context_ = start_client_context();
  std::shared_ptr<Wakeup> wakeup_ = std::make_shared<Wakeup>();
  RecentMessages recent_messages_;
  std::list<SocketWire> wires_;
  std::list<SharedConnection> shared_connections_;
  std::vector<Notice> notices_;
  Instant wake_at_;
  bool stopping_ = false;
  std::thread thread_;
};

/// As a session takes it: with a name, and without on_notice. Throws std::invalid_argument for a bad name or namespace.
Connection checked_connection(Connection connection, codec::Role role);

/// Throws std::invalid_argument for a bad key file.
std::optional<ClientKeys> load_keys(const Connection& connection);

/// Why a session that is over cannot be used.
Error error_of(const Session& session);

}  // namespace jobstream::bus
