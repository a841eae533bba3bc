#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "bus/runtime/client_context.hpp"
#include "bus/runtime/home_process.hpp"
#include "bus/runtime/shared_connection.hpp"
#include "bus/runtime/socket_wire.hpp"
#include "bus/zmq/spare_descriptors.hpp"

namespace jobstream::bus {

/// A client's I/O thread, and the one lock over its sockets and state. Waking a thread costs more than a job does, so
/// application threads take the lock and send for themselves, and an idle callback thread reads for itself as a guest.
class IoLoop {
 public:
  using Lock = std::unique_lock<std::mutex>;
  /// Runs under the lock after each round of input, and returns when it must run next.
  using Turn = std::function<Instant(Instant now)>;
  /// Runs after each turn without the lock, one call at a time, so it may call the application. It returns whether
  /// another turn must follow soon.
  using AfterTurn = std::function<bool()>;

  /// How long work that was put off waits for a turn.
  static constexpr Millis soon{1};

  /// Throws std::invalid_argument for a bad name or key file, and std::system_error if descriptors are short.
  IoLoop(Connection connection, codec::Role role);
  IoLoop(const IoLoop&) = delete;
  IoLoop& operator=(const IoLoop&) = delete;
  ~IoLoop() { stop(); }

  void start(Turn turn, AfterTurn after_turn = {});
  /// Ends the thread after one more turn.
  void stop();

  /// Takes the I/O thread's place for one turn, for which it waits. It is for one thread at a time, which has nothing
  /// else to do. Whenever it is not waiting here, the I/O thread serves.
  void take_turn_as_guest();
  /// Ends the guest's present wait, or its next.
  void wake_guest() { poller_->wake(Poller::Waiter::guest); }

  /// Throws ForkError in a forked child, where the lock may be held for good.
  [[nodiscard]] Lock lock() {
    if (in_forked_child()) throw ForkError();
    Lock held(mutex_, std::try_to_lock);
    if (!held) {
      has_kept_waiting_.store(true, std::memory_order_relaxed);
      held.lock();
    }
    return held;
  }
  [[nodiscard]] bool in_forked_child() const { return !home_.is_current(); }
  [[nodiscard]] bool on_own_thread() const { return std::this_thread::get_id() == thread_.get_id(); }
  /// Notified after each turn.
  [[nodiscard]] std::condition_variable& changed() { return changed_; }

  // These need the lock.

  /// Makes a wire, and the session that `make` builds on it.
  template <class Make>
  auto& connect(const Endpoint& endpoint, Make&& make) {
    SocketWire& wire = wires_.emplace_back(*context_, endpoint, keys_, poller_);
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
  /// After a send or a change of timers on another thread: sees that the loop does not sleep through something.
  void wake_if_needed(Instant next_due);
  /// For work that is put off while more is about to follow it. The turn comes `soon`, or once the guest is idle.
  void turn_soon();
  void wake() { poller_->wake(); }

  /// Sends one request once there is a session, again if that is lost, and returns the bytes of an `ok`. Throws Error.
  std::string call(Lock& lock, Session& session, const std::function<codec::RequestDraft()>& draft, Millis timeout);

 private:
  void run();
  void stand_back_after(Instant::duration turn_time) const;
  void take_turn(std::span<const int> ready_fds);
  void set_due(Instant due_at, Instant now);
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
  std::shared_ptr<zmq::context_t> context_ = share_client_context();
  std::shared_ptr<Poller> poller_ = std::make_shared<Poller>();
  std::list<SocketWire> wires_;
  std::list<SharedConnection> shared_connections_;
  std::vector<Notice> notices_;
  Turn turn_;
  AfterTurn after_turn_;
  /// Held around `after_turn_`, and taken before the loop's lock.
  std::mutex after_turn_mutex_;
  /// Held by the guest during its turn.
  std::mutex guest_mutex_;
  std::vector<int> guest_ready_fds_;
  /// When the next turn is due.
  Instant due_at_;
  std::atomic<bool> is_turn_due_soon_ = false;
  /// Some thread has found the lock taken since the I/O thread last began a turn.
  std::atomic<bool> has_kept_waiting_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

/// As a session takes it: with a name, and without on_notice. Throws std::invalid_argument for a bad name or namespace.
Connection checked_connection(Connection connection, codec::Role role);

/// Throws std::invalid_argument for a bad key file.
std::optional<ClientKeys> load_keys(const Connection& connection);

/// Why a session that is over cannot be used.
Error error_of(const Session& session);

}  // namespace jobstream::bus
