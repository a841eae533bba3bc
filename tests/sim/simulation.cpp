#include "tests/sim/simulation.hpp"

#include <iostream>

#include "tests/sim/audit.hpp"

namespace jobstream::sim {

using namespace std::chrono_literals;

Simulation::Simulation(std::uint64_t seed, bool trace)
    : world_(seed), longest_delay_(world_.one_of<Millis>({0ms, 1ms, 15ms})), network_(world_, longest_delay_) {
  if (trace) world_.narrator = [](const std::string& line) { std::cout << line << '\n'; };
  choose_scenario();
  if (world_.one_in(10)) choose_slow_links();
  for (std::size_t left = world_.between(1, 3); left > 0; --left) {
    Sidecar& sidecar = sidecars_.emplace_back(world_, network_, "sidecar-" + std::to_string(left), scenario_.limits);
    sidecar.is_released = scenario_.has_released_peers && world_.one_in(3);
    sidecar.is_watched = scenario_.steers;
    network_.add_address(sidecar);
    // As with a name that has an IPv4 and an IPv6 address.
    if (scenario_.discovery && !scenario_.gentle && world_.one_in(6)) network_.add_address(sidecar);
  }
  for (const Sidecar& home : sidecars_) {
    for (std::size_t left = world_.between(1, 2); left > 0; --left) {
      Partition& partition =
          partitions_.emplace_back(world_, scenario_, "broker-" + std::to_string(partitions_.size()));
      for (Sidecar& sidecar : sidecars_) {
        partition.brokers.push_back(&brokers_.emplace_back(world_, network_, scenario_, partition, sidecar));
        if (&sidecar == &home) partition.leader = &brokers_.back();
      }
    }
  }
  for (std::size_t left = world_.between(1, 3); left > 0; --left)
    gateways_.emplace_back(world_, network_, scenario_, "gateway-" + std::to_string(left));
}

void Simulation::choose_scenario() {
  scenario_.gentle = world_.one_in(3);
  scenario_.created_namespace = !scenario_.gentle && world_.one_in(8);
  scenario_.has_released_peers = world_.one_in(5);
  scenario_.discovery = !scenario_.has_released_peers && world_.one_in(2);
  scenario_.holds_grow = world_.one_in(3);
  scenario_.steers = world_.one_in(2);
  scenario_.failures_one_in = world_.one_of<std::size_t>({2, 8, 8});
  scenario_.reaction_time = 100ms + 12 * longest_delay_;
  core::Limits& limits = scenario_.limits;
  limits.heartbeat_interval = 400ms;
  limits.heartbeat_timeout = 1200ms;
  limits.result_retention = 4s;
  limits.tombstone_lifetime = 30s;
  limits.drain_timeout = 1s;
  limits.max_job_bytes = kibibyte;
  limits.max_message_bytes = world_.one_of({2 * kibibyte, mebibyte});
  limits.reclaim_window = scenario_.gentle ? world_.one_of<Millis>({2400ms, 10s}) : world_.one_of<Millis>({0ms, 2s});
  limits.max_attempts = scenario_.gentle ? 5 : world_.one_of<std::size_t>({2, 3, 5});
  limits.job_memory_bytes = scenario_.gentle ? mebibyte : world_.one_of({8 * kibibyte, 32 * kibibyte, mebibyte});
  limits.max_workers = 16;
}

void Simulation::choose_slow_links() {
  network_.is_slow = scenario_.slow_links = true;
  // A released sidecar ends a session before a long request has crossed, and lets its leases run out.
  scenario_.gentle = scenario_.gentle && !scenario_.has_released_peers;
  scenario_.large_inputs = !scenario_.gentle || world_.one_in(2);
  scenario_.limits.max_job_bytes = 2 * large_payload_bytes;
  scenario_.limits.max_message_bytes = mebibyte;
  scenario_.limits.job_memory_bytes = 4 * mebibyte;
}

void Simulation::inject_faults(Totals& totals) {
  if (scenario_.gentle && !scenario_.has_released_peers) idle_watch_.look();
  for (const Instant end = world_.now() + 20s; world_.now() < end; ++totals.faults) {
    // Gentle faults come one at a time, with room to recover between them.
    pass(scenario_.gentle ? 2500ms + world_.up_to(1s) : world_.up_to(world_.one_of<Millis>({5ms, 300ms, 2s})));
    scenario_.has_had_fault = true;
    if (scenario_.steers && !scenario_.created_namespace) world_.after(world_.up_to(1s), [this] { steer(); });
    scenario_.gentle ? inject_gentle_fault() : inject_any_fault();
  }
}

void Simulation::run(Totals& totals) {
  for (Sidecar& sidecar : sidecars_) sidecar.start();
  for (Broker& broker : brokers_) broker.start();
  for (Gateway& gateway : gateways_) gateway.start();
  scenario_.slow_links ? pass(20s) : inject_faults(totals);
  world_.narrate("the faults stop");
  world_.calm = true;
  pass(longest_fault + scenario_.limits.drain_timeout + 3s);
  for (const auto& [job, history] : scenario_.histories)
    check(history.live_executions == 0 || !scenario_.must_stop(job), "a cancelled job is told to stop");
  for (Broker& broker : brokers_) {
    if (broker.leads() || !broker.alive()) continue;
    check(scenario_.has_released_peers || scenario_.created_namespace, "a deposed leader is told so, and gives up");
    broker.kill();
  }
  if (scenario_.steers && scenario_.has_had_fault) lift_all_controls();
  check(world_.run(5min, [this] { return std::ranges::all_of(partitions_, &Partition::all_done); }),
        "once the faults stop, every job finishes");

  for (const Sidecar& sidecar : sidecars_) {
    if (!scenario_.slow_links || !scenario_.gentle) break;
    check(sidecar.core().sample().sessions_ended == core::Sample().sessions_ended, "a slow link ends no session");
  }

  for (Gateway& gateway : gateways_) gateway.close(1min, false);
  // A released peer's report cannot follow its broker, and waits out the grace if the namespace has gone with that.
  const bool may_need_grace = scenario_.has_released_peers && scenario_.created_namespace;
  check(world_.run(may_need_grace ? 62s : 30s, [this] { return std::ranges::none_of(gateways_, &Gateway::alive); }),
        "a graceful close ends");
  for (Broker& broker : brokers_) broker.leave();
  pass(scenario_.limits.tombstone_lifetime + 5s);
  for (const Sidecar& sidecar : sidecars_) audit_empty(sidecar.core());

  for (const Partition& partition : partitions_) totals.jobs += partition.jobs.size();
  totals.executions += scenario_.executions_started;
  totals.steps += world_.steps;
  totals.digest = totals.digest * 31 + world_.digest;
}

}  // namespace jobstream::sim
