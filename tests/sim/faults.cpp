// What can go wrong in a simulation.
#include "tests/sim/simulation.hpp"

namespace jobstream::sim {

using namespace std::chrono_literals;

void Simulation::inject_gentle_fault() {
  switch (world_.between(0, 9)) {
    case 0: return restart(any_of(sidecars_), 500ms);
    case 1: return restart(*any_of(partitions_).leader, 500ms);
    case 2:
    case 3: return break_link(false);
    case 4: world_.narrate("FAULT: a drain"); return any_of(sidecars_).post(&core::Core::drain);
    case 5: return readdress();
    case 6: return flap();
    default: return move_partition();
  }
}

void Simulation::inject_any_fault() {
  const auto evict = [name = any_of(gateways_).name()](core::Core& core) {
    core.end_if([&](const core::Session& session) { return session.name == name; }, codec::Ending::evicted);
  };
  switch (world_.between(0, 23)) {
    case 0:
    case 1: return restart(any_party(), longest_fault);
    case 2: return impair(&Party::paused, " is paused");
    case 3: return impair(&Party::deaf, " hears nothing");
    case 4: return impair(&Party::mute, " is not heard");
    case 5: return break_link(false);
    case 6:
    case 7: return break_link(true);
    case 8: return any_of(sidecars_).post(evict);
    case 9: return any_of(sidecars_).post(&core::Core::drain);
    case 10: return any_of(gateways_).reconfigure();
    case 11: return any_of(gateways_).close(world_.one_of<Millis>({0ms, 500ms, longest_fault}), true);
    case 12:
    case 13: return move_partition();
    case 14: return readdress();
    case 15: return flap();
    case 16: return sicken();
    case 17: return crowd_out();
    case 18:
    case 19:
    case 20: return restart_pod_unheard();
    default: return any_of(partitions_).leader->cancel_one();
  }
}

void Simulation::steer() {
  if (!scenario_.gentle && world_.one_in(2)) {
    return any_of(sidecars_).cancel_some_job([this](const std::string& broker, const Key& key) {
      scenario_.histories[{broker, key}].was_cancelled_by_operator = true;
    });
  }
  using Kind = Control::Kind;
  const Kind kind = world_.one_of({Kind::pause, Kind::rate, Kind::cordon});
  Control control{kind, kind == Kind::cordon ? any_of(gateways_).name() : any_of(job_types), world_.one_in(2)};
  if (kind == Kind::rate && !control.lifted) control.per_second = world_.one_of({0.5, 4.0, 30.0});
  if (kind != Kind::cordon && world_.one_in(4)) return any_of(partitions_).leader->set_control(control);
  const bool is_timed = kind == Kind::pause && !control.lifted && world_.one_in(2);
  for (Sidecar& sidecar : sidecars_) {
    if (!world_.one_in(4)) sidecar.set_control(control, is_timed ? std::optional<Millis>(700ms) : std::nullopt);
  }
}

void Simulation::lift_all_controls() {
  for (Sidecar& sidecar : sidecars_) {
    for (const char* job_type : job_types) {
      sidecar.set_control({Control::Kind::pause, job_type, true});
      sidecar.set_control({Control::Kind::rate, job_type, true});
    }
    for (const Gateway& gateway : gateways_) sidecar.set_control({Control::Kind::cordon, gateway.name(), true});
  }
}

Party& Simulation::any_party() {
  switch (world_.between(0, 2)) {
    case 0: return any_of(sidecars_);
    case 1: return any_of(gateways_);
    default: return *any_of(partitions_).leader;
  }
}

void Simulation::restart(Party& party, Millis longest_downtime) {
  world_.narrate("FAULT: " + party.name() + " is killed");
  party.kill();
  world_.after(world_.up_to(longest_downtime), [&party] { party.start(); });
}

void Simulation::impair(bool Party::*impairment, const char* description) {
  Party& party = any_party();
  world_.narrate("FAULT: " + party.name() + description);
  party.*impairment = true;
  world_.after(world_.up_to(longest_fault), [this, &party, impairment] {
    party.*impairment = false;
    network_.deliver_all();
    party.wake();
  });
}

/// The gateway misses the last confirmations, and brings results that are stale to a sidecar that knows nothing.
void Simulation::restart_pod_unheard() {
  Gateway& gateway = any_of(gateways_);
  Broker& leader = *any_of(partitions_).leader;
  world_.narrate("FAULT: " + gateway.name() + " hears nothing until the pod of " + leader.name() + " dies");
  gateway.deaf = true;
  world_.after(world_.up_to(1s), [this, &gateway, &leader] {
    restart(leader, 1s);
    restart(leader.sidecar(), 0ms);
    gateway.deaf = false;
    network_.deliver_all();
    gateway.wake();
  });
}

void Simulation::crowd_out() {
  Sidecar& sidecar = any_of(sidecars_);
  const std::string& gateway = any_of(gateways_).name();
  world_.narrate("FAULT: " + sidecar.name() + " has no room for the workers of " + gateway);
  sidecar.crowd_out(gateway, world_.one_of<Millis>({1s, longest_fault}));
}

void Simulation::sicken() {
  Gateway& gateway = any_of(gateways_);
  world_.narrate("FAULT: " + gateway.name() + " releases every job");
  gateway.fall_sick(world_.now() + world_.up_to(longest_fault));
}

void Simulation::break_link(bool silently) {
  std::vector<LinkRef> links = network_.open_links();
  if (links.empty()) return;
  const LinkRef link = any_of(links);
  world_.narrate("FAULT: a connection of " + link->client->name() + (silently ? " loses its messages" : " is cut"));
  scenario_.cuts.push_back(world_.now());
  silently ? Network::lose_silently(*link) : network_.close(link, true);
}

void Simulation::move_partition() {
  Partition& partition = any_of(partitions_);
  Broker& old = *partition.leader;
  Broker& next = *any_of(partition.brokers);
  if (partition.term == codec::no_term || &next == &old) return;
  world_.narrate("FAULT: " + partition.name + " moves from " + old.sidecar().name() + " to " + next.sidecar().name());
  partition.leader = &next;
  ++partition.term;
  next.kill();
  world_.after(world_.up_to(world_.one_of<Millis>({0ms, 500ms})), [&next] { next.start(); });
  switch (world_.between(0, 4)) {
    case 0: return old.kill();
    case 1: return old.leave();
    case 2: old.kill(); return restart(old.sidecar(), 500ms);
    case 3: return old.sidecar().post(&core::Core::drain);
    default: return world_.narrate("FAULT: the old leader lives on");
  }
}

/// One sidecar comes back at a new address, or two at each other's.
void Simulation::readdress() {
  if (!scenario_.discovery) return;
  auto& [address, sidecar] = any_of(network_.addresses);
  auto& [other_address, other] = any_of(network_.addresses);
  world_.narrate("FAULT: " + sidecar->name() + " loses address " + std::to_string(address));
  restart(*sidecar, 500ms);
  if (other != sidecar && world_.one_in(2)) {
    restart(*other, 500ms);
    std::swap(sidecar, other);
  } else {
    const Address lost = address;
    network_.add_address(*sidecar);
    network_.listed_addresses.erase(lost);
    network_.addresses.erase(lost);
  }
  let_gateways_discover();
}

void Simulation::flap() {
  const Address address = any_of(network_.addresses).first;
  if (network_.listed_addresses.erase(address) == 0) return;
  world_.narrate("FAULT: address " + std::to_string(address) + " leaves the name");
  for (Gateway& gateway : gateways_) gateway.discover();
  world_.after(world_.up_to(1s), [this, address] {
    if (network_.addresses.contains(address)) network_.listed_addresses.insert(address);
    let_gateways_discover();
  });
}

void Simulation::let_gateways_discover() {
  for (Gateway& gateway : gateways_) world_.after(world_.up_to(1s), [&gateway] { gateway.discover(); });
}

}  // namespace jobstream::sim
