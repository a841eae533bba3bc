// A broker's state machine, and a sidecar that the test plays.
#pragma once

#include "bus/broker/broker_session.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

class ScriptedSidecar : bus::Wire {
 public:
  static constexpr codec::Features current{.moves = true, .confirmations = true, .steering = true};

  explicit ScriptedSidecar(bus::BrokerOptions options = {.term = 7, .confirms = true},
                           bus::OfferTable::Limits limits = {1000, mebibyte})
      : session({*this, notices, "sidecar", {.name = "p1"}, codec::Role::broker}, limits, options) {
    session.advance(now);
  }

  /// Answers the last hello.
  void welcome(codec::Features features = current, std::size_t max_job_bytes = mebibyte) {
    seq_ = 0;
    deliver(codec::write_ok(std::nullopt, codec::Welcome{.session = "token",
                                                         .epoch = "e",
                                                         .heartbeat = 1h,
                                                         .session_timeout = 2h,
                                                         .max_job_bytes = max_job_bytes,
                                                         .max_message_bytes = 2 * max_job_bytes,
                                                         .features = features,
                                                         .sidecar = "s"}));
  }

  void cut() {
    session.on_connection_fault("cut", now);
    requests.clear();
    session.advance(now += 1s);
  }

  /// Answers the requests that have come so far, and returns them as `op:key,key op:key`.
  std::string answer() {
    session.advance(now);
    std::string summary;
    for (const std::string& body : std::exchange(requests, {})) {
      const Value request(body);
      const auto op = request["op"].as<std::string>();
      summary += (summary.empty() ? "" : " ") + op;
      char separator = ':';
      for (const std::string& item : items_of(request)) summary += std::exchange(separator, ',') + item;
      deliver(codec::write_ok(request["id"].as<std::uint64_t>(), {}));
    }
    return summary;
  }

  codec::EventsWriter next_events(std::optional<codec::Ending> ended = {}) { return {"e", ++seq_, 0, ended}; }

  void emit(const codec::Event& event) {
    codec::EventsWriter events = next_events();
    events.add(event);
    deliver(events.message());
  }

  void deliver(const codec::Buffer& body) {
    session.on_command_message(body.view(), now);
    session.advance(now);
  }

  /// Takes a job from its offer to its result, which has the run 5.
  Outcome finish(std::uint64_t key) {
    session.offer({key, "t"}, {});
    answer();
    emit({.kind = codec::EventKind::failed, .key = {key, {}}, .run = 5});
    return session.take_outcomes().at(0);
  }

  void confirm(const Outcome& outcome) {
    session.confirm(outcome);
    session.flush(now);
  }

  [[nodiscard]] std::uint32_t last_run() const {
    for (const Value job : Value(requests.back())["jobs"].items()) return job.get_or("run", 0U);
    return 0;
  }

  Instant now;
  std::vector<Notice> notices;
  std::vector<std::string> hellos;
  std::vector<std::string> requests;
  bus::BrokerSession session;

 private:
  static std::vector<std::string> items_of(Value request) {
    std::vector<std::string> items;
    const auto list = [&](std::string_view name) {
      return request.find(name) ? request[name].items() : std::vector<Value>();
    };
    for (const Value job : list("jobs"))
      items.push_back(job["key"].to_json() + (job.get_or("again", false) ? "+" : ""));
    for (const Value key : list("keys")) items.push_back(key.to_json());
    for (const Value control : list("controls"))
      items.push_back((control.get_or("lifted", false) ? "-" : "") + control["name"].as<std::string>());
    return items;
  }

  void dial(codec::Buffer hello) override { hellos.emplace_back(hello.view()); }
  void send(std::string_view /*worker_id*/, codec::Buffer body) override { requests.emplace_back(body.view()); }
  void subscribe(const std::string& /*push_endpoint*/, const std::string& /*topic*/) override {}
  void abandon(bool /*keep_open*/) override {}
  void close_abandoned() override {}

  std::uint64_t seq_ = 0;
};

}  // namespace jobstream::test
