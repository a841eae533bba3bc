#include "bus/runtime/operator_client.hpp"

#include <pwd.h>

#include "bus/runtime/io_loop.hpp"

namespace jobstream::bus {

using namespace std::chrono_literals;
using codec::Op;
using codec::RequestDraft;
using std::chrono::steady_clock;

namespace {

/// As a part of a session's name. A container's user often has only a number.
std::string user_name() {
  constexpr std::size_t max_length = 32;
  std::array<char, 4 * kibibyte> strings{};
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) return "uid" + std::to_string(getuid());
  std::string name = std::string(found->pw_name).substr(0, max_length);
  std::ranges::replace_if(
      name,
      [](char letter) {
        return !codec::is_name({&letter, 1});
      },
      '_');
  return name;
}

/// Sidecars log the session's name as who did something. The usual one has only the host and the process.
Connection named_after_user(Connection connection) {
  if (connection.name.empty())
    connection.name = user_name() + '-' + checked_connection({}, codec::Role::operator_).name;
  return checked_connection(std::move(connection), codec::Role::operator_);
}

}  // namespace

class OperatorSession : public Session {
 public:
  using Session::Session;

 private:
  void complete_hello(codec::Hello& hello) const override { hello.features = {.moves = true, .steering = true}; }
};

struct OperatorLoop::Link {
  Endpoint endpoint;
  std::optional<OperatorSession> session;
  bool asked_for_timeout = false;
  /// Its client is gone.
  bool closing = false;
};

struct OperatorLoop::Engine {
  Engine(Connection given, std::optional<Millis> given_timeout)
      : connection(named_after_user(std::move(given))),
        timeout(given_timeout),
        loop(connection, codec::Role::operator_) {
    // Each client also takes a thread of its caller.
    constexpr std::size_t most_clients = 512;
    const std::size_t spare = count_spare_descriptors(most_clients * descriptors_per_connection);
    max_clients = std::max<std::size_t>(spare / descriptors_per_connection, 1);
    loop.start([this](Instant now) { return turn(now); });
  }
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() { loop.stop(); }

  Link& add_link(const Endpoint& endpoint) {
    auto lock = loop.lock();
    loop.changed().wait(lock, [this] { return links.size() < max_clients; });
    Link& link = links.emplace_back();
    link.endpoint = endpoint;
    open_session(link, timeout.has_value());
    return link;
  }

  void open_session(Link& link, bool ask_for_timeout) {
    link.asked_for_timeout = ask_for_timeout;
    loop.connect(link.endpoint, [&](Session::Setup setup) -> Session& {
      setup.connection = connection;
      setup.greeting_timeout = timeout;
      if (ask_for_timeout)
        setup.connection.session_timeout = std::clamp<Millis>(*timeout, 10s, codec::max_session_timeout);
      return link.session.emplace(std::move(setup));
    });
  }

  Instant turn(Instant now) {
    Instant next_due = never;
    for (Link& link : links) {
      if (link.closing) link.session->leave(now);
      // A sidecar with slow heartbeats refuses the session timeout, and then its own is longer anyway.
      if (link.asked_for_timeout && link.session->is_over() && link.session->last_notice().code == "invalid") {
        loop.forget(*link.session);
        open_session(link, false);
      }
      link.session->advance(now);
      next_due = std::min(next_due, link.session->next_due());
    }
    links.remove_if([this](const Link& link) {
      const bool has_left = link.closing && link.session->is_over();
      if (has_left) loop.forget(*link.session);
      return has_left;
    });
    // Trouble reaches the callers as exceptions instead.
    loop.take_notices();
    return next_due;
  }

  /// Whether nothing listens at its address any more, or only a proxy with nothing behind it.
  [[nodiscard]] bool is_gone(const Session& session) const {
    constexpr std::uint32_t enough_dead_ends = 6;
    return loop.wire_of(session).dead_ends() >= enough_dead_ends;
  }

  Variables call(Link& link, const std::function<RequestDraft()>& draft) {
    auto lock = loop.lock();
    const Instant started_at = steady_clock::now();
    std::optional<Error> key_trouble;
    // Being turned away a few times in a row is as good as a time-out, and quicker to report. But a caller who gives a
    // timeout may be waiting for a port-forward to start.
    const auto is_turned_away = [&] { return link.session->failed_dials() >= 5; };
    loop.changed().wait_for(lock, timeout.value_or(1600ms), [&] {
      const Notice& notice = link.session->last_notice();
      if (notice.code == "authentication_failed") key_trouble.emplace(notice.code, notice.message);
      return link.session->is_open() || link.session->is_over() || (!timeout && is_turned_away());
    });
    // Not every attempt with a wrong key gets far enough to suspect it.
    if (key_trouble && !link.session->is_open()) throw Error(*key_trouble);
    Millis patience = link.session->is_open() ? 10s : 0s;
    if (timeout && link.session->is_open())
      patience = *timeout - std::chrono::floor<Millis>(steady_clock::now() - started_at);
    try {
      return Variables(Value(loop.call(lock, *link.session, draft, patience)));
    } catch (const Error& error) {
      if (error.code() == "unreachable" && !is_turned_away()) throw TimedOut(error);
      throw;
    }
  }

  /// A lost session proves nothing, and neither does silence. The drain is over when connections are turned away, or a
  /// sidecar that is not draining has the port.
  void wait_until_gone(const Session& session, std::uint64_t draining_session) {
    const Millis patience = timeout.value_or(15s);
    auto lock = loop.lock();
    Instant alive_at;
    Instant deadline;
    std::uint32_t most_dead_ends = 0;
    while (!is_gone(session)) {
      if (session.sessions_opened() > draining_session && !session.welcome().draining) return;
      if (session.is_over()) throw error_of(session);
      const Instant now = steady_clock::now();
      const bool has_answered = std::exchange(alive_at, session.alive_at()) != session.alive_at();
      // Attempts may be a second apart, so those that confirm its exit must not run out of time.
      const bool is_going = loop.wire_of(session).dead_ends() > most_dead_ends;
      if (is_going) most_dead_ends = loop.wire_of(session).dead_ends();
      // A namespace may close in a drain. Until it goes, the sidecar answers each `hello`, but gives no session.
      const bool refuses_hello = session.last_notice().code == "unknown_namespace" && most_dead_ends == 0;
      if (has_answered || is_going || refuses_hello)
        deadline = now + patience + std::max<Millis>(session.welcome().heartbeat, 1s);
      if (now >= deadline) {
        throw Error("unreachable", session.endpoint() + " began to drain, but has not answered for " +
                                       std::to_string(patience.count()) + " ms; it may be frozen or cut off");
      }
      loop.changed().wait_until(lock, deadline);
    }
  }

  Connection connection;
  std::optional<Millis> timeout;
  IoLoop loop;
  std::size_t max_clients;
  std::list<Link> links;
};

OperatorLoop::OperatorLoop(Connection connection, std::optional<Millis> timeout)
    : engine_(std::make_unique<Engine>(std::move(connection), timeout)) {}

OperatorLoop::~OperatorLoop() {
  auto lock = engine_->loop.lock();
  engine_->loop.changed().wait(lock, [this] { return engine_->links.empty(); });
}

std::size_t OperatorLoop::max_clients() const { return engine_->max_clients; }

OperatorClient::OperatorClient(std::string_view endpoint, OperatorLoop& loop)
    : engine_(*loop.engine_), link_(engine_.add_link(Endpoint::parse_remote(endpoint))) {}

OperatorClient::~OperatorClient() {
  const auto lock = engine_.loop.lock();
  link_.closing = true;
  engine_.loop.wake();
}

Variables OperatorClient::status() {
  return engine_.call(link_, [] { return RequestDraft(Op::status); });
}

Variables OperatorClient::find_job(const Key& key) {
  return engine_.call(link_,
                      [&] { return std::move(RequestDraft(Op::find_job).field("key", codec::KeyView::of(key))); });
}

Variables OperatorClient::evict(std::string_view gateway, std::optional<std::string_view> epoch) {
  return engine_.call(link_, [&] {
    RequestDraft request(Op::evict);
    request.field("gateway", gateway);
    if (epoch) request.field("epoch", *epoch);
    return request;
  });
}

Variables OperatorClient::control(const codec::ControlChange& change) {
  return engine_.call(link_, [&] {
    RequestDraft request(Op::control);
    codec::write_control(request.start_field("controls").array(1), change.control, change.duration);
    return request;
  });
}

Variables OperatorClient::cancel_job(std::string_view broker, const Key& key) {
  return engine_.call(link_, [&] {
    return std::move(RequestDraft(Op::cancel_job).field("broker", broker).field("key", codec::KeyView::of(key)));
  });
}

void OperatorClient::drain() {
  const Session* session = nullptr;
  std::uint64_t asked_in = 0;
  engine_.call(link_, [&] {
    session = &*link_.session;
    asked_in = session->sessions_opened();
    return RequestDraft(Op::drain);
  });
  engine_.wait_until_gone(*session, asked_in);
}

void OperatorClient::require_steering() const {
  const auto lock = engine_.loop.lock();
  if (!link_.session->welcome().features.steering)
    throw Error("unknown_op", link_.session->endpoint() + " is too old for this command; upgrade that sidecar");
}

std::optional<std::uint64_t> OperatorClient::instance() const {
  const auto lock = engine_.loop.lock();
  const std::optional<codec::Roster>& roster = link_.session->welcome().roster;
  return roster ? std::optional(roster->instance) : std::nullopt;
}

}  // namespace jobstream::bus
