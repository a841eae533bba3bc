// The clients' real recovery logic, under applications that behave as well or as badly as the scenario says.
#pragma once

#include "bus/broker/broker_session.hpp"
#include "bus/gateway/gateway_state.hpp"
#include "tests/sim/sidecar.hpp"

namespace jobstream::sim {

/// A broker name and a key.
using JobId = std::pair<std::string, Key>;

struct Scenario {
  /// Whether the job is cancelled, and both parties that know of it have lived since.
  [[nodiscard]] bool must_stop(const JobId& job) const {
    const auto found = cancelled.find(job);
    return found != cancelled.end() && found->second.first->life() == found->second.second;
  }

  /// Only the faults under which the guarantees promise that a running job is not started twice.
  bool gentle = false;
  /// In a namespace that the brokers create.
  bool created_namespace = false;
  core::Limits limits;
  /// An execution is one call of a handler. These have neither ended nor been told to stop.
  std::map<JobId, int> live_executions;
  std::uint64_t executions_started = 0;
  /// The jobs whose outcome was `cancelled`, with the sidecar that is told and which of its lives.
  std::map<JobId, std::pair<const Sidecar*, std::uint64_t>> cancelled;
};

/// A durable broker: its list of jobs outlives its process.
class Broker : public Party {
 public:
  Broker(World& world, Network& network, Scenario& scenario, std::string name, Sidecar& sidecar);

  void start() override;
  void kill() override;
  [[nodiscard]] bool alive() const override { return session_ != nullptr; }
  void cancel_one();
  void leave();
  [[nodiscard]] bool all_done() const { return undone_ == 0; }
  [[nodiscard]] std::size_t job_count() const { return jobs_.size(); }

 private:
  struct StoredJob {
    Offer offer;
    Instant offer_at;
    bool with_client = false;
    std::size_t times_offered = 0;
    /// No sidecar can know of the run that is about to be offered.
    bool is_fresh = true;
    /// The life of the sidecar that gets the cancel, or 0 if none was asked for.
    std::uint64_t cancelled_in_life = 0;
    bool targeted = false;
    bool done = false;
  };

  Instant turn() override;
  Instant offer_due_jobs();
  std::optional<std::uint64_t> some_stream();
  void on_outcome(const Outcome& outcome);
  void on_request(std::string_view body);

  Network& network_;
  Scenario& scenario_;
  Sidecar& sidecar_;
  std::map<Key, StoredJob> jobs_;
  std::size_t undone_ = 0;
  /// The executions whose result this process has had.
  std::set<std::uint64_t> results_seen_;
  std::vector<Notice> notices_;
  std::unique_ptr<SimulatedWire> wire_;
  std::unique_ptr<bus::BrokerSession> session_;
};

/// Serves every sidecar, with a worker for each job type.
class Gateway : public Party {
 public:
  Gateway(World& world, Network& network, Scenario& scenario, std::string name, std::vector<Sidecar*> sidecars)
      : Party(world, std::move(name)), network_(network), scenario_(scenario), sidecars_(std::move(sidecars)) {}

  void start() override;
  void kill() override;
  [[nodiscard]] bool alive() const override { return state_ != nullptr; }
  /// Changes a worker's capacity, or replaces the worker.
  void reconfigure();
  /// Leaves gracefully, and starts anew if `come_back`.
  void close(Millis grace, bool come_back);

 private:
  struct Execution {
    bus::TaskId task = 0;
    JobId job;
    std::string worker_id;
    Instant ends_at;
    bool live = true;
  };

  Instant turn() override;
  void add_worker(const std::string& job_type);
  void take_events();
  void begin(const bus::TaskStarted& started);
  void stop(bus::TaskId task);
  void finish(std::uint64_t number, Execution& execution);
  void stop_counting(Execution& execution);

  Network& network_;
  Scenario& scenario_;
  std::vector<Sidecar*> sidecars_;
  std::vector<Notice> notices_;
  std::list<SimulatedWire> wires_;
  std::unique_ptr<bus::GatewayState> state_;
  std::map<std::uint64_t, Execution> executions_;
  /// The most that each worker's capacity has been since the last turn.
  std::map<std::string, std::uint32_t> capacities_;
  bool closing_ = false;
  bool come_back_ = false;
};

inline constexpr std::array job_types{"pay", "ship"};
inline constexpr std::array tenants{"<default>", "acme"};

inline bus::Session::Setup setup_for(SimulatedWire& wire, std::vector<Notice>& notices, const Party& party,
                                     codec::Role role, const Scenario& scenario, World& world) {
  const Connection connection{.name = party.name(), .namespace_name = scenario.created_namespace ? "made" : "default"};
  const bool creates = scenario.created_namespace && role == codec::Role::broker;
  return {wire, notices, "a sidecar", connection, role, creates, world.bits()};
}

inline void take_notices(std::vector<Notice>& notices, const Party& party, const World& world) {
  for (const Notice& notice : std::exchange(notices, {})) {
    world.narrate(party.name() + ": " + notice.message);
    check(notice.kind != Notice::Kind::failed && notice.kind != Notice::Kind::refused, "no client is refused");
  }
}

}  // namespace jobstream::sim
