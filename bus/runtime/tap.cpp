#include "bus/runtime/tap.hpp"

#include <map>
#include <thread>

#include "bus/runtime/io_loop.hpp"

namespace jobstream::bus {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

TopicParts split_topic(std::string_view topic) {
  const auto take = [&topic] {
    const auto part = topic.substr(0, topic.find('/'));
    topic.remove_prefix(std::min(part.size() + 1, topic.size()));
    return part;
  };
  take();
  return {take(), take(), take()};
}

class Tap {
 public:
  explicit Tap(const TapOptions& options)
      : options_(options),
        endpoint_(Endpoint::parse_remote(options.push_endpoint)),
        dialer_(context_, zmq::socket_type::sub, load_keys(options.connection), wakeup_) {}

  void run() {
    while (true) {
      dialer_.dial(endpoint_, [this](Socket& socket) { subscribe(socket.raw()); });
      const auto fault = listen();
      if (!fault) return;
      const std::string where_and_why = endpoint_.to_string() + ": " + fault->cause;
      if (fault->kind == DialFault::Kind::connection) {
        notify(Notice::Kind::disconnected, "unreachable", "cannot reach " + where_and_why);
        std::this_thread::sleep_for(250ms);
        continue;
      }
      const std::string message = "authentication failed at " + where_and_why;
      if (fault->kind == DialFault::Kind::authentication_failed) throw Error("authentication_failed", message);
      notify(Notice::Kind::disconnected, "authentication_failed", message);
      std::this_thread::sleep_for(2s);
    }
  }

 private:
  /// Never to a whole topic: a second subscriber to that would hide the gateway's death from the sidecar.
  void subscribe(zmq::socket_t& socket) const {
    const std::string prefix = options_.space.empty() ? "jobs/" : "jobs/" + options_.space + '/';
    if (options_.space.empty() || options_.gateways.empty()) return socket.set(zmq::sockopt::subscribe, prefix);
    for (const std::string& gateway : options_.gateways) socket.set(zmq::sockopt::subscribe, prefix + gateway + '/');
  }

  /// Returns what ended the connection, or nothing if the caller has had enough.
  std::optional<DialFault> listen() {
    const Instant deadline = Clock::now() + options_.timeout.value_or(last_notice_.empty() ? 1500ms : 5s);
    while (true) {
      zmq::message_t topic;
      for (zmq::message_t body; dialer_.socket() != nullptr && dialer_.socket()->receive(topic);) {
        if (topic.more() && dialer_.socket()->receive(body) && !on_message(topic.to_string(), body.to_string_view()))
          return std::nullopt;
      }
      if (auto fault = dialer_.advance()) return fault;
      if (dialer_.connected()) notify(Notice::Kind::connected, "", "listening to " + endpoint_.to_string());
      if (!dialer_.connected() && Clock::now() >= deadline) return DialFault{"it does not answer"};

      std::vector<pollfd> entries{readable(wakeup_->fd())};
      dialer_.add_poll_entries(entries);
      poll_for(entries, dialer_.has_input() ? 0s : (dialer_.connected() ? 1h : deadline - Clock::now()));
      wakeup_->clear();
      for (const pollfd& entry : entries) dialer_.note(entry);
    }
  }

  bool on_message(const std::string& topic, std::string_view body) {
    const TopicParts parts = split_topic(topic);
    if (!options_.gateways.empty() && std::ranges::count(options_.gateways, parts.gateway) == 0) return true;
    codec::read_push(body, push_);
    // An `ended` that was missed would leave its topic here for good.
    constexpr std::size_t max_topics = 100'000;
    if (last_seqs_.size() >= max_topics) last_seqs_.clear();
    const auto entry = last_seqs_.try_emplace(topic, push_.seq - 1).first;
    const std::uint64_t missed = push_.seq - std::min(std::exchange(entry->second, push_.seq) + 1, push_.seq);
    if (!push_.ended.empty()) last_seqs_.erase(entry);
    return options_.on_push(parts, push_, missed);
  }

  void notify(Notice::Kind kind, const char* code, const std::string& message) {
    if (std::exchange(last_notice_, message) == message || !options_.connection.on_notice) return;
    options_.connection.on_notice({kind, endpoint_.to_string(), code, message});
  }

  const TapOptions& options_;
  Endpoint endpoint_;
  zmq::context_t context_ = start_client_context();
  std::shared_ptr<Wakeup> wakeup_ = std::make_shared<Wakeup>();
  Dialer dialer_;
  std::map<std::string, std::uint64_t> last_seqs_;
  std::string last_notice_;
  codec::Push push_;
};

}  // namespace

void tap(const TapOptions& options) { Tap(options).run(); }

}  // namespace jobstream::bus
