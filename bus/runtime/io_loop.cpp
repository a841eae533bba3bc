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
  thread_ = std::thread([this, locked = std::move(turn), unlocked = std::move(after_turn)] { run(locked, unlocked); });
}

void IoLoop::stop() {
  if (!thread_.joinable()) return;
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  wake();
  thread_.join();
}

void IoLoop::run(const Turn& turn, const AfterTurn& after_turn) {
  std::vector<pollfd> entries;
  for (bool last_turn = false; !last_turn;) {
    Lock lock(mutex_);
    for (const pollfd& entry : entries) {
      if (entry.revents == 0) continue;
      if (entry.fd == wakeup_->fd()) wakeup_->clear();
      for_each_connection([&](auto& connection) { connection.note(entry); });
    }
    shared_connections_.remove_if(std::mem_fn(&SharedConnection::is_unused));
    const Instant now = Clock::now();
    wake_at_ = now;
    for_each_connection([&](auto& connection) { connection.pump(now); });
    Instant next_due = std::min(turn(now), now + std::chrono::hours(1));
    for (const SharedConnection& connection : shared_connections_) next_due = std::min(next_due, connection.next_due());
    const Instant wake_at = wake_at_ = has_input() ? now : next_due;

    entries.assign(1, readable(wakeup_->fd()));
    for_each_connection([&](const auto& connection) { connection.add_poll_entries(entries); });
    last_turn = stopping_;
    lock.unlock();

    const Instant consumer_due_at = after_turn ? after_turn() : never;
    changed_.notify_all();
    if (!last_turn) poll_for(entries, std::min(wake_at, consumer_due_at) - Clock::now());
  }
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
  return shared_connections_.emplace_back(context_, endpoint, keys, wakeup_, recent_messages_);
}

void IoLoop::forget(const Session& session) {
  std::erase_if(wires_, [&](const SocketWire& wire) { return wire.session() == &session; });
}

const SocketWire& IoLoop::wire_of(const Session& session) const {
  return *std::ranges::find(wires_, &session, &SocketWire::session);
}

void IoLoop::wake_if_needed(Instant next_due) {
  if (next_due >= wake_at_ && !has_input()) return;
  wake_at_ = {};
  wake();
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
