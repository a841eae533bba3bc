#include "sidecar/server/server.hpp"

#include <unistd.h>

#include "bus/zmq/server_sockets.hpp"
#include "codec/base/limits.hpp"
#include "codec/base/text.hpp"
#include "sidecar/server/heap.hpp"
#include "sidecar/server/log.hpp"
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

std::uint64_t unix_now_ms() {
  return static_cast<std::uint64_t>(
      std::chrono::duration_cast<Millis>(std::chrono::system_clock::now().time_since_epoch()).count());
}

/// The same after a restart, and different from that of any other sidecar on the host.
std::string default_name(const std::vector<bus::Endpoint>& listeners) {
  std::array<char, 64> host{};
  gethostname(host.data(), host.size() - 1);
  const auto tcp = std::ranges::find_if_not(listeners, &bus::Endpoint::is_ipc);
  std::string place = listeners.front().path;
  if (tcp != listeners.end()) place = std::to_string(tcp->port);
  // Sidecars on one host may share a port, each on a loopback address of its own.
  if (tcp != listeners.end() && tcp->is_loopback() && tcp->host != "127.0.0.1") place = tcp->host + ':' + place;
  std::string name = std::string(host.data()) + ':' + place;
  const auto is_illegal = [](char character) { return !codec::is_name({&character, 1}); };
  std::ranges::replace_if(name, is_illegal, '-');
  // The end of a long path is what tells it from others.
  if (name.size() > codec::max_name_bytes) name.erase(name.find(':') + 1, name.size() - codec::max_name_bytes);
  return name;
}

void warn_about(const Options& options) {
  const auto is_loopback = [](const bus::Endpoint& endpoint) { return endpoint.look_up().front().is_loopback(); };
  const bool commands_exposed = !std::ranges::all_of(options.listen, is_loopback);
  if (options.secret_key_file.empty() && (commands_exposed || !is_loopback(options.push))) {
    log::write(Level::warn,
               "listening beyond loopback without keys: whoever can connect may take jobs and read every push; "
               "set --secret-key and --authorized-keys");
  }
  if (commands_exposed && is_loopback(options.advertised_push.value_or(options.push))) {
    log::write(Level::warn, "--push is {}, which gateways on other hosts cannot reach", options.push.to_string());
  }
  const core::Limits& limits = options.limits;
  if (limits.max_job_bytes > std::min(limits.max_message_bytes, limits.job_memory_bytes)) {
    log::write(Level::warn,
               "--max-job-bytes is over --max-message-bytes or --job-memory, so the largest jobs cannot run");
  }
}

}  // namespace

class Server::Loop : Transport {
 public:
  explicit Loop(const Options& options)
      : key_file_(watch_key_file(options)),
        sockets_({.listen = options.listen,
                  .push = options.push,
                  .max_message_bytes = options.limits.max_message_bytes,
                  .push_memory_bytes = options.limits.job_memory_bytes,
                  .subscriber_patience = std::max<Millis>(options.limits.heartbeat_timeout, 1s),
                  .access = listener_options(options)}),
        core_({options.limits, options.namespaces,
               options.advertised_push.value_or(sockets_.push_endpoint()).to_string(), log::enabled(Level::trace),
               options.name.empty() ? default_name(sockets_.command_endpoints()) : options.name},
              bus::secure_random, Clock::now(), unix_now_ms()),
        service_(core_, access_),
        http_(options.http, Routes{mailbox_, core_, [this] { return counters(); }, last_turn_at_, draining_}) {
    std::string commands;
    for (const bus::Endpoint& endpoint : sockets_.command_endpoints()) commands += " listen=" + endpoint.to_string();
    log::write(Level::info, "jobstream {} is ready:{} push={} http={}", JOBSTREAM_VERSION, commands,
               sockets_.push_endpoint().to_string(), http_.address().host_and_port());
    warn_about(options);
  }

  void run() {
    while (!core_.finished()) {
      std::array others{bus::readable(mailbox_.fd())};
      sockets_.wait(others, service_.has_unfinished_replies() ? 0s : core_.time_to_sleep());
      const Instant now = Clock::now();
      last_turn_at_.store(now, std::memory_order_relaxed);
      core_.advance(now, unix_now_ms());
      read_input();
      if (key_file_ && now >= check_keys_at_) check_key_file(*key_file_, now);
      if (others[0].revents != 0) mailbox_.run_posted();
      if (core_.draining() && !draining_.exchange(true)) log::write(Level::info, "draining");
      service_.flush(*this);
      heap_trimmer_.observe(load_bytes(), now);
    }
    service_.flush(*this);
    sockets_.linger(1s);
    log::write(Level::info, "drained");
  }

  void drain() {
    mailbox_.post([this] { core_.drain(); });
  }
  [[nodiscard]] const bus::ServerSockets& sockets() const { return sockets_; }

 private:
  std::optional<KeyFileWatcher> watch_key_file(const Options& options) {
    if (options.authorized_keys_file.empty()) return std::nullopt;
    KeyFileWatcher watcher(options.authorized_keys_file);
    access_.set_keys(watcher.load());
    return watcher;
  }

  bus::Listener::Options listener_options(const Options& options) {
    if (options.secret_key_file.empty()) return {};
    return {bus::read_secret_certificate(options.secret_key_file),
            [this](std::string_view key) { return access_.knows(key); },
            [this](std::string_view reason, const std::string& detail) { note_rejection(reason, detail); }};
  }

  void read_input() {
    const bool has_read_all = read_commands();
    read_subscriptions();
    await_dead_gateways();
    if (!has_read_all) return;
    for (const core::ConnectionId connection : core_.awaited_connections()) {
      if (sockets_.was_closed(static_cast<int>(connection))) core_.on_connection_drained(connection);
    }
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

  void check_key_file(KeyFileWatcher& key_file, Instant now) {
    check_keys_at_ = now + KeyFileWatcher::period;
    try {
      auto keys = key_file.load_if_changed();
      if (!keys) return;
      log::write(Level::info, "the authorized keys have changed; there are now {}", keys->size());
      access_.set_keys(std::move(*keys));
    } catch (const std::invalid_argument& error) {
      ++counters_.key_reload_failures;
      return log::write(Level::error, "keeping the last good keys: {}", error.what());
    }
    core_.end_if(
        [this](const core::Session& session) {
          return !access_.allows(session.principal, session.role, session.space->name);
        },
        codec::Ending::key_removed);
    sockets_.listener().disconnect_removed_subscribers();
  }

  void note_rejection(std::string_view reason, const std::string& detail) {
    const std::uint64_t count = ++counters_.auth_failures_by_reason[std::string(reason)];
    Instant& quiet_until = rejections_quiet_until_[std::string(reason)];
    if (Clock::now() < quiet_until) return;
    quiet_until = Clock::now() + 10s;
    log::write(Level::warn, "authentication failed ({}, {} so far; logged once in 10 s): {}", reason, count, detail);
  }

  [[nodiscard]] std::size_t load_bytes() const {
    constexpr std::size_t session_bytes = 64 * kibibyte;  // nearly all of it libzmq's buffers
    constexpr std::size_t worker_bytes = 512;
    return core_.memory().total_bytes() + core_.session_count() * session_bytes + core_.worker_count() * worker_bytes;
  }

  [[nodiscard]] ServerCounters counters() const {
    ServerCounters all = counters_;
    all.commands = service_.command_counts();
    all.log_lines_dropped = log::dropped_lines();
    return all;
  }

  Delivery send(const codec::Envelope& envelope, codec::Buffer& body, Traffic traffic) override {
    using Sent = bus::ServerSockets::Sent;
    const Sent sent = sockets_.send(envelope, body, traffic == Traffic::events);
    if (sent == Sent::yes) return Delivery::sent;
    return sent == Sent::no_room ? Delivery::no_room : Delivery::gone;
  }
  bool publish(const std::string& topic, codec::Buffer& body, std::uint64_t maybe_unread) override {
    return sockets_.publish(topic, body, maybe_unread);
  }
  [[nodiscard]] std::size_t pinned_push_bytes() const override { return sockets_.pinned_push_bytes(); }

  Access access_;
  std::optional<KeyFileWatcher> key_file_;
  Instant check_keys_at_;
  ServerCounters counters_{.auth_failures_by_reason = {{"unknown_key", 0}, {"bad_handshake", 0}}};
  std::map<std::string, Instant> rejections_quiet_until_;
  bus::ServerSockets sockets_;
  bus::ServerSockets::Command command_;
  core::Core core_;
  Service service_;
  HeapTrimmer heap_trimmer_;
  Mailbox mailbox_;
  std::atomic<Instant> last_turn_at_;
  std::atomic<bool> draining_ = false;
  HttpServer http_;
};

Server::Server(const Options& options) : loop_(std::make_unique<Loop>(options)) {}
Server::~Server() = default;

void Server::run() { loop_->run(); }
void Server::drain() { loop_->drain(); }
std::string Server::command_endpoint() const { return loop_->sockets().command_endpoints().front().to_string(); }
std::string Server::push_endpoint() const { return loop_->sockets().push_endpoint().to_string(); }

}  // namespace jobstream::server
