#include "bus/runtime/tap.hpp"

#include <map>

#include "bus/runtime/io_loop.hpp"
#include "bus/runtime/wanted_sidecars.hpp"
#include "bus/zmq/name_watcher.hpp"

namespace jobstream::bus {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

void tell(const TapOptions& options, const Notice& notice) {
  if (options.connection.on_notice) options.connection.on_notice(notice);
}

/// A subscription at one push socket. It never waits, so that one thread can serve many.
class TappedSidecar {
 public:
  TappedSidecar(const TapOptions& options, Endpoint endpoint, Dialer dialer)
      : options_(options), endpoint_(std::move(endpoint)), dialer_(std::move(dialer)) {}

  /// Returns the fault that has ended the connection or the attempt, if any.
  std::optional<DialFault> advance() {
    if (!is_dialled_) {
      if (Clock::now() < due_at_) return std::nullopt;
      dial();
    }
    if (!read_messages()) return std::nullopt;
    if (auto fault = dialer_.advance()) return fault;
    if (dialer_.connected()) {
      due_at_ = never;
      is_refusing_ = false;
      notify(Notice::Kind::connected, "", "listening to " + name_);
    }
    if (Clock::now() >= due_at_) return DialFault{"it does not answer"};
    return std::nullopt;
  }

  /// Hangs up, and plans the next attempt.
  void back_off(const DialFault& fault) {
    dialer_.release();
    is_dialled_ = false;
    is_refusing_ = fault.kind == DialFault::Kind::authentication_failed;
    const Millis pause = fault.kind == DialFault::Kind::connection ? 250ms : 2s;
    due_at_ = Clock::now() + (is_refusing_ ? WantedSidecars::retry_pause : pause);
  }

  [[nodiscard]] std::string describe(const DialFault& fault) const {
    const bool is_about_keys = fault.kind != DialFault::Kind::connection;
    return (is_about_keys ? "authentication failed at " : "cannot reach ") + name_ + ": " + fault.cause;
  }
  void report(const DialFault& fault) {
    const bool is_about_keys = fault.kind != DialFault::Kind::connection;
    notify(Notice::Kind::disconnected, is_about_keys ? "authentication_failed" : "unreachable", describe(fault));
  }

  [[nodiscard]] bool is_connected() const { return dialer_.connected(); }
  [[nodiscard]] bool is_refusing() const { return is_refusing_; }
  /// When advance() must run, if none of its descriptors has news before.
  Instant due_at() { return dialer_.has_input() ? Clock::now() : due_at_; }
  void note(int ready_fd) { dialer_.note(ready_fd); }

 private:
  void dial() {
    dialer_.dial(endpoint_, [this](Socket& socket) {
      for (const std::string& prefix : options_.prefixes) socket.raw().set(zmq::sockopt::subscribe, prefix);
    });
    is_dialled_ = true;
    due_at_ = Clock::now() + options_.timeout.value_or(last_notice_.empty() ? 1500ms : 5s);
  }

  /// Returns whether none is left. It reads only a few, so that a busy sidecar leaves the others their turn.
  bool read_messages() {
    constexpr int messages_per_turn = 16;
    Socket* socket = dialer_.socket();
    zmq::message_t topic;
    zmq::message_t body;
    for (int left = messages_per_turn; left > 0; --left) {
      if (socket == nullptr || !socket->receive(topic)) return true;
      if (topic.more() && socket->receive(body))
        options_.on_message({name_, topic.to_string_view(), body.to_string_view()});
    }
    return !socket->has_input();
  }

  void notify(Notice::Kind kind, const char* code, const std::string& message) {
    if (std::exchange(last_notice_, message) != message) tell(options_, {kind, name_, code, message});
  }

  const TapOptions& options_;
  Endpoint endpoint_;
  std::string name_ = endpoint_.to_string();
  Dialer dialer_;
  bool is_dialled_ = false;
  bool is_refusing_ = false;
  /// The start of the next attempt, or the end of this one's patience.
  Instant due_at_;
  std::string last_notice_;
};

class Tap {
 public:
  explicit Tap(const TapOptions& options) : options_(options), keys_(load_keys(options.connection)) {
    for (const std::string& text : options.push_endpoints) {
      const Endpoint endpoint = Endpoint::parse_remote(text);
      wanted_.add(endpoint.to_string());
      add(endpoint);
    }
    for (const std::string& text : options.names) watch(Endpoint::parse_name(text));
  }

  [[noreturn]] void run() {
    while (true) {
      follow_names();
      for (auto& [endpoint, sidecar] : sidecars_) {
        if (const auto fault = sidecar.advance()) on_fault(endpoint, sidecar, *fault);
      }
      // A sidecar leaves its name when it starts to drain, and how its last jobs end is still to be heard.
      std::erase_if(sidecars_,
                    [this](const auto& entry) { return !entry.second.is_connected() && !is_wanted(entry.first); });
      wait();
    }
  }

 private:
  void add(const Endpoint& endpoint) {
    sidecars_.try_emplace(endpoint.to_string(), options_, endpoint,
                          Dialer(*context_, zmq::socket_type::sub, keys_, poller_));
  }

  [[nodiscard]] bool is_wanted(const std::string& endpoint) const {
    return wanted_.is_added(endpoint) || wanted_.is_listed(endpoint);
  }

  void watch(const Endpoint& name) {
    if (!wanted_.add_name(name.to_string())) return;
    watchers_.emplace_back(name, [this, text = name.to_string()](const NameAnswer& answer) {
      const std::lock_guard lock(mutex_);
      new_answers_by_name_[text] = answer;
      poller_->wake();
    });
  }

  std::map<std::string, NameAnswer> take_answers() {
    const std::lock_guard lock(mutex_);
    return std::exchange(new_answers_by_name_, {});
  }

  void follow_names() {
    for (const auto& [name, answer] : take_answers()) {
      if (std::exchange(problems_by_name_[name], answer.problem) != answer.problem && !answer.problem.empty())
        tell(options_, {Notice::Kind::disconnected, name, "unreachable", answer.problem});
      if (answer.failed) continue;
      wanted_.set_addresses(name, answer.addresses);
      for (const Endpoint& address : answer.addresses) add(address);
    }
  }

  void on_fault(const std::string& endpoint, TappedSidecar& sidecar, const DialFault& fault) {
    sidecar.back_off(fault);
    if (!is_wanted(endpoint)) return;
    const auto is_refusing = [](const auto& entry) { return entry.second.is_refusing(); };
    if (std::ranges::all_of(sidecars_, is_refusing) && !wanted_.has_empty_name())
      throw Error("authentication_failed", sidecar.describe(fault));
    sidecar.report(fault);
  }

  void wait() {
    Instant wake_at = Clock::now() + 1h;
    for (auto& [endpoint, sidecar] : sidecars_) wake_at = std::min(wake_at, sidecar.due_at());
    poller_->set_alarm(wake_at, Clock::now());
    std::vector<int> ready_fds;
    poller_->wait(Poller::Waiter::owner, ready_fds);
    for (const int fd : ready_fds) {
      for (auto& [endpoint, sidecar] : sidecars_) sidecar.note(fd);
    }
  }

  const TapOptions& options_;
  std::shared_ptr<zmq::context_t> context_ = share_client_context();
  std::optional<ClientKeys> keys_;
  std::shared_ptr<Poller> poller_ = std::make_shared<Poller>();
  WantedSidecars wanted_;
  std::map<std::string, TappedSidecar> sidecars_;
  std::map<std::string, std::string> problems_by_name_;
  /// Guards the answers, which come on the watchers' threads.
  std::mutex mutex_;
  std::map<std::string, NameAnswer> new_answers_by_name_;
  std::list<NameWatcher> watchers_;
};

}  // namespace

void tap(const TapOptions& options) { Tap(options).run(); }

}  // namespace jobstream::bus
