// The gateway's real state, under handlers that behave as well or as badly as the scenario says.
#pragma once

#include "bus/gateway/gateway_state.hpp"
#include "tests/sim/scenario.hpp"

namespace jobstream::sim {

/// Serves every sidecar that the network lists, with a worker for each job type.
class Gateway : public Party {
 public:
  Gateway(World& world, Network& network, Scenario& scenario, std::string name)
      : Party(world, std::move(name)), network_(network), scenario_(scenario) {
    is_released = scenario.has_released_peers && world.one_in(3);
  }

  void start() override;
  void kill() override;
  [[nodiscard]] bool alive() const override { return state_ != nullptr; }
  /// Changes a worker's capacity, or replaces the worker.
  void reconfigure();
  /// Until then, it releases each job as soon as it has started.
  void fall_sick(Instant until) { sick_until_ = until; }
  /// Looks up the sidecars' addresses.
  void discover();
  /// Leaves gracefully, and starts anew if `come_back`.
  void close(Millis grace, bool come_back);

  [[nodiscard]] bus::GatewayState& state() { return *state_; }
  /// Whether it would welcome a job from that sidecar now.
  [[nodiscard]] bool takes_jobs_of(const Sidecar& sidecar) const;

 private:
  struct Execution {
    bus::TaskId task = 0;
    JobId job;
    std::string capacity_name;
    Instant ends_at;
    bool live = true;
  };

  Instant turn() override;
  void add_worker(const std::string& job_type);
  void erase_finished_links();
  void take_events();
  void begin(const bus::TaskStarted& started);
  void check_steering(const bus::JobData& data, const JobHistory& history) const;
  void report_progress(std::uint64_t number);
  void stop(bus::TaskId task);
  void finish(std::uint64_t number, Execution& execution);
  void hear(const Notice& notice) const;
  void settle(const bus::TaskSettled& settled);
  void stop_counting(Execution& execution);

  Network& network_;
  Scenario& scenario_;
  std::vector<Notice> notices_;
  /// In the order of the state's links.
  std::list<SimulatedWire> wires_;
  std::unique_ptr<bus::GatewayState> state_;
  std::map<std::uint64_t, Execution> executions_;
  /// The reported tasks whose fate is yet to be told, with their job and execution.
  std::map<bus::TaskId, std::pair<JobId, std::uint64_t>> unsettled_;
  /// The most that each capacity has been since the last turn, by its name. Workers may share one.
  std::map<std::string, std::uint32_t> capacities_;
  Instant sick_until_;
  bool closing_ = false;
  bool come_back_ = false;
};

}  // namespace jobstream::sim
