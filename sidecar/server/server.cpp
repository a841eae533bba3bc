#include "sidecar/server/server.hpp"

#include <thread>

#include "bus/zmq/server_sockets.hpp"
#include "bus/zmq/tcp_silence.hpp"
#include "sidecar/server/deliveries.hpp"
#include "sidecar/server/descriptors.hpp"
#include "sidecar/server/heap.hpp"
#include "sidecar/server/key_guard.hpp"
#include "sidecar/server/log.hpp"
#include "sidecar/server/old_peers.hpp"
#include "sidecar/server/push_gatherer.hpp"
#include "sidecar/server/routes.hpp"
#include "sidecar/server/service.hpp"

namespace jobstream::server {
namespace {

using namespace std::chrono_literals;
using log::Level;
using Clock = std::chrono::steady_clock;

/// The loop reads what is there up to these bounds, then flushes: batches grow with load, and a lone job never waits.
constexpr int messages_per_turn = 256;
constexpr std::size_t bytes_per_turn = 128 * kibibyte;
/// How often the loop looks at what gives it no event: files, counters and the kernel's buffers.
constexpr Millis check_period = 250ms;
/// The same, while a drain waits for a broker's connection to take its results.
constexpr Millis delivery_check_period = 5ms;

std::uint64_t unix_now_ms() {
  return static_cast<std::uint64_t>(
      std::chrono::duration_cast<Millis>(std::chrono::system_clock::now().time_since_epoch()).count());
}

}  // namespace

class Server::Loop : Transport {
 public:
  explicit Loop(const Options& options)
      : key_guard_(guard_keys(options)),
        sockets_(
            {.listen = options.listen,
             .push = options.push,
             .max_message_bytes = options.limits.max_message_bytes,
             .push_memory_bytes = options.limits.job_memory_bytes,
             .subscriber_patience = std::max<Millis>(options.limits.heartbeat_timeout, 1s),
             .access = key_guard_ ? key_guard_->listener_options(options.secret_key_file) : bus::Listener::Options()}),
        core_({options.limits, options.namespaces,
               options.advertised_push.value_or(sockets_.push_endpoint()).to_string(), log::enabled(Level::trace),
               options.name.empty() ? default_name(sockets_.command_endpoints()) : options.name,
               [this](core::ConnectionId connection) { return silence_of(static_cast<int>(connection)); }},
              bus::secure_random, Clock::now(), unix_now_ms()),
        service_(core_, access_),
        http_(options.http, Routes{mailbox_, core_, history_, [this] { return counters(); }, last_turn_at_, draining_,
                                   has_lost_socket_}) {
    std::string commands;
    for (const bus::Endpoint& endpoint : sockets_.command_endpoints()) commands += " listen=" + endpoint.to_string();
    log::write(Level::info, "jobstream {} is ready:{} push={} http={}", JOBSTREAM_VERSION, commands,
               sockets_.push_endpoint().to_string(), http_.address().host_and_port());
    warn_about(options);
  }

  bool run() {
    while (!core_.finished()) {
      std::array others{bus::readable(mailbox_.fd())};
      sockets_.wait(others, time_to_sleep());
      const Instant now = Clock::now();
      last_turn_at_.store(now, std::memory_order_relaxed);
      core_.advance(now, unix_now_ms());
      const bool has_read_all = read_input();
      if (now >= check_at_) run_checks(now);
      if (others[0].revents != 0) mailbox_.run_posted();
      if (core_.draining()) follow_drain();
      const bool is_all_written = sockets_.pinned_push_bytes() == 0;
      service_.flush(*this, gatherer_.should_hold({now, core_.push_flow(), is_all_written, has_read_all}));
      heap_trimmer_.observe(load_bytes(), now);
      if (has_read_all) std::this_thread::sleep_for(gatherer_.pause());
    }
    return finish();
  }

  void drain() {
    mailbox_.post([this] { core_.drain(); });
  }
  [[nodiscard]] const bus::ServerSockets& sockets() const { return sockets_; }

 private:
  std::unique_ptr<KeyGuard> guard_keys(const Options& options) {
    if (options.secret_key_file.empty()) return nullptr;
    return std::make_unique<KeyGuard>(options.authorized_keys_file, access_, counters_);
  }

  void follow_drain() {
    if (!draining_.exchange(true)) log::write(Level::info, "draining");
    deliveries_.note_unconfirmed(core_);
    check_deliveries();
  }

  [[nodiscard]] Instant::duration time_to_sleep() const {
    if (service_.has_unfinished_replies() || gatherer_.pause() > 0s) return {};
    if (!core_.draining() || !deliveries_.any_in_transit()) return core_.time_to_sleep();
    return std::min<Instant::duration>(core_.time_to_sleep(), delivery_check_period);
  }

  /// Gives the sessions' last messages a second to leave. Returns whether the results are delivered.
  bool finish() {
    service_.flush(*this);
    const Instant deadline = Clock::now() + 1s;
    for (; deliveries_.any_in_transit() && Clock::now() < deadline; check_deliveries()) {
      sockets_.wait({}, delivery_check_period);
      // Input that is left unread would end each wait at once.
      while (Clock::now() < deadline && (sockets_.receive(command_) || sockets_.receive_subscription())) continue;
    }
    sockets_.linger(std::max(std::chrono::ceil<Millis>(deadline - Clock::now()), Millis(0)));
    if (deliveries_.report_undelivered(core_, service_.unsent_results())) {
      log::write(Level::error, "the drain has ended with results undelivered; their jobs may run again");
      return false;
    }
    log::write(Level::info, "drained");
    return true;
  }

  /// Returns whether no command is left.
  bool read_input() {
    const bool has_read_all = read_commands();
    read_subscriptions();
    await_dead_gateways();
    if (!has_read_all) return false;
    for (const core::ConnectionId connection : core_.awaited_connections()) {
      if (sockets_.was_closed(static_cast<int>(connection))) core_.on_connection_drained(connection);
    }
    return true;
  }

  /// A closed connection's descriptor may be something else's by now.
  [[nodiscard]] std::optional<Millis> silence_of(int fd) const {
    return sockets_.was_closed(fd) ? std::nullopt : bus::tcp_silence(fd);
  }

  void read_subscriptions() {
    for (int left = messages_per_turn; left > 0; --left) {
      const auto subscription = sockets_.receive_subscription();
      if (!subscription) break;
      core_.on_subscription(subscription->topic, subscription->subscribed);
    }
  }

  /// A reply to a dead gateway would reset its connection and lose its last reports, so the core must know of the death
  /// first. libzmq reports the end of a subscription only after a round trip between its thread and this one.
  void await_dead_gateways() {
    const std::vector<std::string> topics = sockets_.listener().take_hung_up_topics();
    const Instant deadline = topics.empty() ? Instant() : Clock::now() + 20ms;
    for (const std::string& topic : topics) {
      while (core_.is_subscribed_with_leases(topic) && Clock::now() < deadline) {
        sockets_.wait_for_subscription(deadline - Clock::now());
        read_subscriptions();
      }
    }
  }

  /// Returns whether none is left.
  bool read_commands() {
    std::size_t read_bytes = 0;
    for (int left = messages_per_turn; left > 0 && read_bytes + service_.unsent_reply_bytes() < bytes_per_turn;
         --left) {
      if (!sockets_.receive(command_)) return true;
      read_bytes += command_.body.size();
      service_.handle(command_.envelope, command_.body.to_string_view(), bus::principal_of(command_.body),
                      bus::descriptor_of(command_.body));
      command_.body.rebuild();
    }
    return false;
  }

  void run_checks(Instant now) {
    check_at_ = now + check_period;
    if (key_guard_ && key_guard_->check(now)) disconnect_removed_keys();
    sockets_.listener().disconnect_stalled_subscribers(now);
    // In a drain, the paths may be meant for our successor.
    if (!core_.draining()) repair_socket_files(now);
    check_deliveries();
    log_refusals();
    log_old_peers();
    history_.sample_if_due(core_.namespaces(), now);
  }

  void disconnect_removed_keys() {
    core_.end_if(
        [this](const core::Session& session) {
          return !access_.allows(session.principal, session.role, session.space->name);
        },
        codec::Ending::key_removed);
    sockets_.listener().disconnect_removed_subscribers();
  }

  void repair_socket_files(Instant now) {
    bool is_any_lost = false;
    for (const auto& [endpoint, problem] : sockets_.listener().repair_socket_files(now)) {
      const std::string loss = "the socket " + endpoint.to_string() + " was deleted or replaced";
      is_any_lost = is_any_lost || !problem.empty();
      if (problem.empty()) {
        log::write(Level::warn, "{}, and has been made again", loss);
      } else if (lost_socket_throttle_.allows_line()) {
        log::write(Level::error, "{}, and cannot be made again, so /readyz fails: {}", loss, problem);
      }
    }
    has_lost_socket_ = is_any_lost;
  }

  void check_deliveries() {
    deliveries_.update(core_, sockets_);
    core_.set_results_in_transit(deliveries_.any_in_transit());
  }

  void log_refusals() {
    if (refused_connections() == logged_refusals_ || !refusals_throttle_.allows_line()) return;
    logged_refusals_ = refused_connections();
    log::write(
        Level::error,
        "out of file descriptors: refusing connections ({} so far; logged once in 10 s); the limit is {} open files",
        logged_refusals_, bus::descriptor_limit());
  }

  void log_old_peers() {
    const OldPeers peers = old_peers();
    if (peers.connections == logged_old_peers_ || !old_peers_throttle_.allows_line()) return;
    logged_old_peers_ = peers.connections;
    log::write(
        Level::warn,
        "refused a peer that speaks ZMTP {} from {} (old_zmtp, {} so far; logged once in 10 s): it needs a newer "
        "ZeroMQ library, with ZMTP 3",
        peers.zmtp_version, peers.address, peers.connections);
  }

  [[nodiscard]] std::size_t load_bytes() const {
    constexpr std::size_t session_bytes = 64 * kibibyte;  // nearly all of it libzmq's buffers
    constexpr std::size_t worker_bytes = 512;
    return core_.memory().total_bytes() + core_.session_count() * session_bytes + core_.worker_count() * worker_bytes;
  }

  [[nodiscard]] ServerCounters counters() const {
    ServerCounters all = counters_;
    all.commands = service_.command_counts();
    all.auth_failures_by_reason["old_zmtp"] = old_peers().connections;
    all.connections_refused = refused_connections();
    all.log_lines_dropped = log::dropped_lines();
    return all;
  }

  Delivery send(const codec::Envelope& envelope, codec::Buffer& body, Traffic traffic) override {
    using Sent = bus::ServerSockets::Sent;
    const Sent sent = sockets_.send(envelope, body, traffic == Traffic::events);
    if (sent == Sent::yes) return Delivery::sent;
    return sent == Sent::no_room ? Delivery::no_room : Delivery::gone;
  }
  void on_results_sent(const core::Broker& broker) override {
    deliveries_.on_results_sent(broker);
    core_.set_results_in_transit(true);
  }
  bool publish(const std::string& topic, codec::Buffer& body, std::uint64_t maybe_unread) override {
    return sockets_.publish(topic, body, maybe_unread);
  }
  void publish_copy(const std::string& topic, codec::Buffer& body) override { sockets_.publish_copy(topic, body); }
  [[nodiscard]] std::size_t pinned_push_bytes() const override { return sockets_.pinned_push_bytes(); }

  Access access_;
  ServerCounters counters_{.auth_failures_by_reason = {{"unknown_key", 0}, {"bad_handshake", 0}}};
  std::unique_ptr<KeyGuard> key_guard_;
  bus::ServerSockets sockets_;
  bus::ServerSockets::Command command_;
  core::Core core_;
  Service service_;
  PushGatherer gatherer_;
  Deliveries deliveries_;
  Instant check_at_;
  std::uint64_t logged_refusals_ = 0;
  log::Throttle refusals_throttle_;
  std::uint64_t logged_old_peers_ = 0;
  log::Throttle old_peers_throttle_;
  log::Throttle lost_socket_throttle_;
  HeapTrimmer heap_trimmer_;
  History history_{Clock::now()};
  Mailbox mailbox_;
  std::atomic<Instant> last_turn_at_;
  std::atomic<bool> draining_ = false;
  std::atomic<bool> has_lost_socket_ = false;
  HttpServer http_;
};

Server::Server(const Options& options) {
  if (gateways_within_limit() < 1)
    throw std::runtime_error(
        fmt::format("a limit of {} open files is too low; see ulimit -n", bus::descriptor_limit()));
  loop_ = std::make_unique<Loop>(options);
}
Server::~Server() = default;

bool Server::run() { return loop_->run(); }
void Server::drain() { loop_->drain(); }
std::string Server::command_endpoint() const { return loop_->sockets().command_endpoints().front().to_string(); }
std::string Server::push_endpoint() const { return loop_->sockets().push_endpoint().to_string(); }

}  // namespace jobstream::server
