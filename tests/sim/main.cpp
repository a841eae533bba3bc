// Runs sidecars, brokers and gateways through seeded faults, and checks the guarantees after every step.
//   simulate FIRST [COUNT]   runs that many seeds
//   simulate SEED --trace    replays one, and narrates it
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "codec/base/marks.hpp"
#include "tests/sim/audit.hpp"
#include "tests/sim/clients.hpp"

namespace jobstream::sim {
namespace {

using namespace std::chrono_literals;

struct Totals {
  std::uint64_t jobs = 0;
  std::uint64_t executions = 0;
  std::uint64_t faults = 0;
  std::uint64_t steps = 0;
  std::uint64_t digest = 0;
};

class Simulation {
 public:
  Simulation(std::uint64_t seed, bool trace) : world_(seed), network_(world_, world_.one_of<Millis>({0ms, 1ms, 15ms})) {
    if (trace) world_.narrator = [](const std::string& line) { std::cout << line << '\n'; };
    choose_scenario();
    std::vector<Sidecar*> sidecars;
    for (std::size_t left = world_.between(1, 3); left > 0; --left) {
      Sidecar& sidecar = sidecars_.emplace_back(world_, network_, "sidecar-" + std::to_string(left), scenario_.limits);
      sidecars.push_back(&sidecar);
      parties_.push_back(&sidecar);
      for (std::size_t more = world_.between(1, 2); more > 0; --more) {
        parties_.push_back(
            &brokers_.emplace_back(world_, network_, scenario_, "broker-" + std::to_string(brokers_.size()), sidecar));
      }
    }
    for (std::size_t left = world_.between(1, 3); left > 0; --left) {
      parties_.push_back(
          &gateways_.emplace_back(world_, network_, scenario_, "gateway-" + std::to_string(left), sidecars));
    }
  }

  void run(Totals& totals) {
    for (Party* party : parties_) party->start();
    for (const Instant end = world_.now() + 20s; world_.now() < end; ++totals.faults) {
      // Gentle faults come one at a time, with room to recover between them.
      pass(scenario_.gentle ? 2500ms + world_.up_to(1s) : world_.up_to(world_.one_of<Millis>({5ms, 300ms, 2s})));
      scenario_.gentle ? inject_gentle_fault() : inject_any_fault();
    }
    world_.narrate("the faults stop");
    world_.calm = true;
    pass(longest_fault + scenario_.limits.drain_timeout + 2s);
    for (const auto& [job, count] : scenario_.live_executions)
      check(count == 0 || !scenario_.must_stop(job), "a cancelled job is told to stop");
    check(world_.run(5min, [this] { return std::ranges::all_of(brokers_, &Broker::all_done); }),
          "once the faults stop, every job finishes");

    for (Gateway& gateway : gateways_) gateway.close(1min, false);
    check(world_.run(30s, [this] { return std::ranges::none_of(gateways_, &Gateway::alive); }),
          "a graceful close ends");
    for (Broker& broker : brokers_) broker.leave();
    pass(scenario_.limits.tombstone_lifetime + 5s);
    for (const Sidecar& sidecar : sidecars_) audit_empty(sidecar.core());

    for (const Broker& broker : brokers_) totals.jobs += broker.job_count();
    totals.executions += scenario_.executions_started;
    totals.steps += world_.steps;
    totals.digest = totals.digest * 31 + world_.digest;
  }

  [[nodiscard]] std::uint64_t elapsed_ms() const { return world_.elapsed_ms(); }

 private:
  static constexpr Millis longest_fault = 3s;

  void choose_scenario() {
    scenario_.gentle = world_.one_in(4);
    scenario_.created_namespace = !scenario_.gentle && world_.one_in(8);
    core::Limits& limits = scenario_.limits;
    limits.heartbeat_interval = 400ms;
    limits.heartbeat_timeout = 1200ms;
    limits.result_retention = 4s;
    limits.tombstone_lifetime = 30s;
    limits.drain_timeout = 1s;
    limits.max_job_bytes = kibibyte;
    limits.max_message_bytes = world_.one_of({2 * kibibyte, mebibyte});
    limits.reclaim_window = scenario_.gentle ? 2400ms : world_.one_of<Millis>({0ms, 2s});
    limits.max_attempts = world_.one_of<std::size_t>({2, 3, 5});
    limits.job_memory_bytes = scenario_.gentle ? mebibyte : world_.one_of({8 * kibibyte, 32 * kibibyte, mebibyte});
  }

  void pass(Instant::duration time) {
    world_.run(time, [] { return false; });
  }

  template <class Items>
  auto& any_of(Items& items) {
    return *std::next(items.begin(), static_cast<std::ptrdiff_t>(world_.between(0, items.size() - 1)));
  }

  void restart(Party& party, Millis longest_downtime) {
    world_.narrate("FAULT: " + party.name() + " is killed");
    party.kill();
    world_.after(world_.up_to(longest_downtime), [&party] { party.start(); });
  }

  void impair(bool Party::*impairment, const char* description) {
    Party& party = *any_of(parties_);
    world_.narrate("FAULT: " + party.name() + description);
    party.*impairment = true;
    world_.after(world_.up_to(longest_fault), [this, &party, impairment] {
      party.*impairment = false;
      network_.deliver_all();
      party.wake();
    });
  }

  void break_link(bool silently) {
    std::vector<LinkRef> links = network_.open_links();
    if (links.empty()) return;
    const LinkRef link = any_of(links);
    world_.narrate("FAULT: a connection of " + link->client->name() + (silently ? " loses its messages" : " is cut"));
    silently ? Network::lose_silently(*link) : network_.close(link, true);
  }

  void inject_gentle_fault() {
    switch (world_.between(0, 2)) {
      case 0: return restart(any_of(sidecars_), 500ms);
      case 1: return restart(any_of(brokers_), 500ms);
      default: return break_link(false);
    }
  }

  void inject_any_fault() {
    const auto evict = [name = any_of(gateways_).name()](core::Core& core) {
      core.end_if([&](const core::Session& session) { return session.name == name; }, codec::Ending::evicted);
    };
    switch (world_.between(0, 14)) {
      case 0:
      case 1: return restart(*any_of(parties_), longest_fault);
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
      default: return any_of(brokers_).cancel_one();
    }
  }

  World world_;
  Network network_;
  Scenario scenario_;
  std::list<Sidecar> sidecars_;
  std::list<Broker> brokers_;
  std::list<Gateway> gateways_;
  std::vector<Party*> parties_;
};

std::string last_words;

/// A crash of the code under test must tell its seed too.
void say_last_words(int signal) {
  const ssize_t written = write(STDERR_FILENO, last_words.data(), last_words.size());
  _exit(written < 0 ? 1 : 128 + signal);
}

/// So many seeds must reach every marked branch. Fewer may miss the rare ones.
constexpr std::uint64_t seeds_to_reach_all_marks = 1000;

bool reached_all_marks() {
  bool reached_all = true;
  for (const Mark* each = Mark::first; each != nullptr; each = each->next) {
    if (each->reached) continue;
    std::cout << "no seed reached this branch: " << each->name << '\n';
    reached_all = false;
  }
  return reached_all;
}

int simulate(const std::vector<std::string>& arguments) {
  const bool trace = arguments.size() == 3 && arguments[2] == "--trace";
  const auto is_number = [](const std::string& text) {
    return !text.empty() && text.size() < 20 && text.find_first_not_of("0123456789") == std::string::npos;
  };
  if (arguments.size() < 2 || arguments.size() > 3 || !is_number(arguments[1]) ||
      !(trace || is_number(arguments.back()))) {
    std::cerr << "usage: simulate FIRST_SEED [COUNT], or simulate SEED --trace\n";
    return 2;
  }
  const std::uint64_t first = std::stoull(arguments[1]);
  const std::uint64_t count = arguments.size() == 3 && !trace ? std::stoull(arguments[2]) : 1;
  std::signal(SIGABRT, say_last_words);
#ifndef __SANITIZE_ADDRESS__  // it has more to say of these, and then aborts
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) std::signal(signal, say_last_words);
#endif
  Totals totals;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    last_words = "seed " + std::to_string(seed) + " crashed\n";
    Simulation simulation(seed, trace);
    try {
      simulation.run(totals);
    } catch (const std::exception& error) {
      std::cout << "seed " << seed << " fails at " << simulation.elapsed_ms() << " ms: " << error.what()
                << "\nreplay it: " << arguments[0] << ' ' << seed << " --trace\n";
      return 1;
    }
  }
  if (count >= seeds_to_reach_all_marks && !reached_all_marks()) return 1;
  std::cout << count << " seeds passed: " << totals.jobs << " jobs, " << totals.executions << " executions, "
            << totals.faults << " faults, " << totals.steps << " steps, digest " << totals.digest << '\n';
  return 0;
}

}  // namespace
}  // namespace jobstream::sim

int main(int argc, char** argv) { return jobstream::sim::simulate({argv, argv + argc}); }
