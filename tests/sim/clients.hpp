// The clients' real recovery logic, under applications that behave as well or as badly as the scenario says.
#pragma once

#include "bus/broker/broker_session.hpp"
#include "bus/gateway/gateway_state.hpp"
#include "tests/sim/sidecar.hpp"

namespace jobstream::sim {

struct Scenario {
  /// Only the faults under which the guarantees promise that a running job is not started twice.
  bool gentle = false;
  /// In a namespace that the brokers create.
  bool created_namespace = false;
  core::Limits limits;
  /// By broker name and key, the runs that have neither ended nor been told to stop.
  std::map<std::pair<std::string, Key>, int> live_runs;
  std::uint64_t runs_started = 0;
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
    bool cancel_asked = false;
    bool targeted = false;
    bool done = false;
  };

  Instant turn() override;
  Instant offer_due_jobs();
  std::optional<std::uint64_t> some_stream();
  void on_outcome(const Outcome& outcome);

  Network& network_;
  Scenario& scenario_;
  Sidecar& sidecar_;
  std::map<Key, StoredJob> jobs_;
  std::size_t undone_ = 0;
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
  struct Run {
    bus::TaskRef task;
    Instant ends_at;
    bool live = true;
  };

  Instant turn() override;
  void add_worker(const std::string& job_type);
  void take_tasks();
  void begin(const bus::TaskRef& task);
  void finish(std::uint64_t number, Run& run);
  void stop_counting(Run& run);

  Network& network_;
  Scenario& scenario_;
  std::vector<Sidecar*> sidecars_;
  std::list<SimulatedWire> wires_;
  std::unique_ptr<bus::GatewayState> state_;
  std::map<std::uint64_t, Run> runs_;
  /// The most that each worker's capacity has been since the last turn.
  std::map<std::string, std::uint32_t> capacities_;
  bool closing_ = false;
  bool come_back_ = false;
};

inline constexpr std::array job_types{"pay", "ship"};
inline constexpr std::array tenants{"<default>", "acme"};

inline bus::Session::Setup setup_for(SimulatedWire& wire, const Party& party, codec::Role role,
                                     const Scenario& scenario, World& world) {
  Connection connection{.name = party.name(), .namespace_name = scenario.created_namespace ? "made" : "default"};
  connection.on_notice = [&world, &party](const Notice& notice) {
    world.narrate(party.name() + ": " + notice.message);
    check(notice.kind != Notice::Kind::failed && notice.kind != Notice::Kind::refused, "no client is refused");
  };
  return {wire, "a sidecar", connection, role, scenario.created_namespace && role == codec::Role::broker, world.bits()};
}

}  // namespace jobstream::sim
