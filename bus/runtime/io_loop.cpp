#include "bus/runtime/io_loop.hpp"

namespace jobstream::bus {
namespace {

using Clock = std::chrono::steady_clock;

std::string unique_name(codec::Role role) {
  std::array<char, 64> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string name = std::string(host.data()) + '-' + std::to_string(getpid()) + '-' + random_id().substr(0, 6);
  return codec::is_name(name) && host[0] != '\0' ? name : std::string(codec::name_of(role)) + '-' + random_id();
}

}  // namespace

std::optional<ClientKeys> load_keys(const Connection& connection) {
  return ClientKeys::load(connection.secret_key_file, connection.server_key_file, connection.second_server_key_file);
}

Connection checked_connection(Connection connection, codec::Role role) {
  if (connection.name.empty()) connection.name = unique_name(role);
  codec::require_name("the name", connection.name);
  codec::require_name("the namespace", connection.namespace_name);
  // Sessions copy the connection under the lock, where none of the application's code may run.
  connection.on_notice = nullptr;
  return connection;
}

IoLoop::IoLoop(Connection connection, codec::Role role)
    : connection_(checked_connection(std::move(connection), role)), role_(role), keys_(load_keys(connection_)) {}

void IoLoop::start(Turn turn, AfterTurn after_turn) {
  turn_ = std::move(turn);
  after_turn_ = std::move(after_turn);
  thread_ = std::thread([this] { run(); });
}

void IoLoop::stop() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  wake();
  thread_.join();
  // The guest may be in its last turn.
  const std::lock_guard wait_for_guest(guest_mutex_);
}

void IoLoop::run() {
  for (std::vector<int> ready_fds;; poller_->wait(Poller::Waiter::owner, ready_fds)) {
    const bool is_last = stopping_;
    const Instant started_at = Clock::now();
    has_kept_waiting_ = false;
    take_turn(ready_fds);
    if (is_last) return;
    stand_back_after(Clock::now() - started_at);
  }
}

/// The lock is not fair, and the application needs it for every job. An I/O thread with endless input would take it
/// back at once after each turn, and pile up events for an application that it keeps from dealing with them.
void IoLoop::stand_back_after(Instant::duration turn_time) const {
  constexpr Millis longest{20};
  if (turn_time >= soon && has_kept_waiting_)
    std::this_thread::sleep_for(std::min<Instant::duration>(turn_time, longest));
}

void IoLoop::take_turn_as_guest() {
  guest_ready_fds_.clear();
  if (!is_turn_due_soon_ || stopping_) poller_->wait(Poller::Waiter::guest, guest_ready_fds_);
  const std::lock_guard in_turn(guest_mutex_);
  if (!stopping_) take_turn(guest_ready_fds_);
}

void IoLoop::take_turn(std::span<const int> ready_fds) {
  Lock lock(mutex_);
  for (const int fd : ready_fds) for_each_connection([&](auto& connection) { connection.note(fd); });
  shared_connections_.remove_if(std::mem_fn(&SharedConnection::is_unused));
  const Instant now = Clock::now();
  is_turn_due_soon_ = false;
  for_each_connection([&](auto& connection) { connection.pump(now); });
  due_at_ = std::min(turn_(now), now + std::chrono::hours(1));
  for (const SharedConnection& connection : shared_connections_) due_at_ = std::min(due_at_, connection.next_due());
  if (has_input()) due_at_ = now;

  if (after_turn_) {
    lock.unlock();
    std::unique_lock one_at_a_time(after_turn_mutex_);
    const bool wants_turn = after_turn_();
    one_at_a_time.unlock();
    lock.lock();
    if (wants_turn) {
      is_turn_due_soon_ = true;
      due_at_ = std::min(due_at_, Clock::now() + soon);
    }
  }
  set_due(due_at_, now);
  lock.unlock();
  changed_.notify_all();
}

void IoLoop::set_due(Instant due_at, Instant now) {
  due_at_ = due_at;
  due_at <= now ? wake() : poller_->set_alarm(due_at, now);
}

bool IoLoop::has_input() {
  bool found = false;
  for_each_connection([&](auto& connection) { found = found || connection.has_input(); });
  return found;
}

SharedConnection& IoLoop::share(const Endpoint& endpoint, const std::optional<ClientKeys>& keys) {
  wake();
  for (SharedConnection& connection : shared_connections_) {
    if (connection.goes_to(endpoint, keys)) return connection;
  }
  return shared_connections_.emplace_back(*context_, endpoint, keys, poller_);
}

void IoLoop::forget(const Session& session) {
  std::erase_if(wires_, [&](const SocketWire& wire) { return wire.session() == &session; });
}

const SocketWire& IoLoop::wire_of(const Session& session) const {
  return *std::ranges::find(wires_, &session, &SocketWire::session);
}

void IoLoop::wake_if_needed(Instant next_due) {
  if (has_input()) next_due = {};
  if (next_due < due_at_) set_due(next_due, Clock::now());
}

void IoLoop::turn_soon() {
  if (is_turn_due_soon_.load(std::memory_order_relaxed)) return;
  is_turn_due_soon_ = true;
  const Instant now = Clock::now();
  if (now + soon < due_at_) set_due(now + soon, now);
}

std::string IoLoop::call(Lock& lock, Session& session, const std::function<codec::RequestDraft()>& draft,
                         Millis timeout) {
  const Instant deadline = Clock::now() + timeout;
  const auto answer = std::make_shared<std::string>();
  for (std::uint64_t asked_in = 0; answer->empty();) {
    if (session.is_over()) throw error_of(session);
    if (session.has_request_room() && asked_in != session.sessions_opened()) {
      asked_in = session.sessions_opened();
      session.send(draft(), [answer](const codec::Incoming& reply) { *answer = reply.body.msgpack(); });
      wake_if_needed(session.next_due());
    }
    if (changed_.wait_until(lock, deadline) == std::cv_status::timeout && answer->empty()) {
      const Notice& notice = session.last_notice();
      if (notice.kind == Notice::Kind::disconnected) throw Error(notice.code, notice.message);
      throw Error("unreachable", "cannot reach " + session.endpoint() + ": it does not answer");
    }
  }
  codec::Incoming reply;
  codec::read_incoming(*answer, reply);
  if (reply.kind == codec::Incoming::Kind::error) {
    throw Error(std::string(reply.code), session.endpoint() + " refused: " + codec::printable(reply.message));
  }
  return std::move(*answer);
}

Error error_of(const Session& session) {
  const Notice& notice = session.last_notice();
  return notice.kind == Notice::Kind::failed ? Error(notice.code, notice.message)
                                             : Error("closed", "the client has been closed");
}

}  // namespace jobstream::bus
