#pragma once

#include "tests/sim/broker.hpp"
#include "tests/sim/idle_watch.hpp"

namespace jobstream::sim {

struct Totals {
  std::uint64_t jobs = 0;
  std::uint64_t executions = 0;
  std::uint64_t faults = 0;
  std::uint64_t steps = 0;
  std::uint64_t digest = 0;
};

/// One seed. simulation.cpp has its course, and faults.cpp what can go wrong in it.
class Simulation {
 public:
  Simulation(std::uint64_t seed, bool trace);

  /// Throws a Violation.
  void run(Totals& totals);
  [[nodiscard]] std::uint64_t elapsed_ms() const { return world_.elapsed_ms(); }

 private:
  static constexpr Millis longest_fault{3000};

  void choose_scenario();
  void choose_slow_links();
  void inject_faults(Totals& totals);
  void pass(Instant::duration time) {
    world_.run(time, [] { return false; });
  }
  template <class Items>
  auto& any_of(Items& items) {
    return *std::next(items.begin(), static_cast<std::ptrdiff_t>(world_.between(0, items.size() - 1)));
  }

  void inject_gentle_fault();
  void inject_any_fault();
  /// An operator or a broker sets or lifts some control, or an operator cancels a job.
  void steer();
  void lift_all_controls();
  /// A sidecar, a gateway or a leader.
  Party& any_party();
  void restart(Party& party, Millis longest_downtime);
  void impair(bool Party::*impairment, const char* description);
  void restart_pod_unheard();
  void crowd_out();
  void sicken();
  void break_link(bool silently);
  void move_partition();
  void readdress();
  void flap();
  /// Each gateway sees the change within a second.
  void let_gateways_discover();

  World world_;
  Millis longest_delay_;
  Network network_;
  Scenario scenario_;
  std::list<Sidecar> sidecars_;
  std::list<Partition> partitions_;
  std::list<Broker> brokers_;
  std::list<Gateway> gateways_;
  IdleWatch idle_watch_{world_, scenario_, sidecars_, gateways_};
};

}  // namespace jobstream::sim
