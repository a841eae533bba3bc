// What a seed has chosen, and what all parties note for the checks that span them.
#pragma once

#include <set>

#include "tests/sim/sidecar.hpp"

namespace jobstream::sim {

/// A broker name and a key.
using JobId = std::pair<std::string, Key>;

/// An execution is one call of a handler.
struct JobHistory {
  /// The executions that have neither ended nor been told to stop.
  int live_executions = 0;
  Instant last_start_at;
  /// Counted anew each second, and for each retry.
  Instant counting_since;
  int recent_starts = 0;
  /// Its current run has been completed or failed, and the guarantees say that the result cannot be lost.
  bool has_safe_result = false;
  /// A gateway may have been away for longer than the job's hold.
  bool is_excused = false;
  /// Those whose result its broker has stored.
  std::set<std::uint64_t> stored_executions;
  /// As its broker offers it.
  std::string concurrency_key;
  std::uint32_t concurrency_limit = 0;
  /// The execution that last reported progress, or 0.
  std::uint64_t last_progress = 0;
  bool was_cancelled_by_operator = false;
  bool was_forfeited = false;
};

struct Scenario {
  /// Whether the job is cancelled, and both parties that know of it have lived since.
  [[nodiscard]] bool must_stop(const JobId& job) const {
    const auto found = cancelled.find(job);
    return found != cancelled.end() && found->second.first->life() == found->second.second;
  }

  /// Whether the guarantees promise that the job's current execution is its only one.
  [[nodiscard]] bool protects(JobHistory& job) const {
    // A growing hold is only as long as the job had run, and a gateway takes a moment to come back.
    const auto was_young = [&](Instant cut_at) { return std::chrono::abs(cut_at - job.last_start_at) < reaction_time; };
    job.is_excused = job.is_excused || (holds_grow && std::ranges::any_of(cuts, was_young));
    return gentle && !job.is_excused;
  }

  /// Only the faults under which the guarantees promise that a running job is not started twice.
  bool gentle = false;
  /// No faults, but some results take several session timeouts to cross a link.
  bool slow_links = false;
  /// So do some jobs, and the leases are long enough for that.
  bool large_inputs = false;
  /// In a namespace that the brokers create.
  bool created_namespace = false;
  /// Some parties know nothing beyond the first release.
  bool has_released_peers = false;
  /// Gateways find the sidecars by a name, and a sidecar's address may change.
  bool discovery = false;
  /// The workers leave their holds at the default.
  bool holds_grow = false;
  /// Jobs have priorities, concurrency keys and progress, some workers serve all tenants, and operators act.
  bool steers = false;
  /// How seldom a handler fails or releases its job.
  std::size_t failures_one_in = 8;
  /// Enough for several round trips.
  Millis reaction_time{};
  core::Limits limits;
  /// The brokers that confirm.
  std::set<std::string> confirming;

  std::map<JobId, JobHistory> histories;
  std::uint64_t executions_started = 0;
  bool has_had_fault = false;
  std::vector<Instant> cuts;
  /// The jobs whose outcome was `cancelled`, with the sidecar that is told and which of its lives.
  std::map<JobId, std::pair<const Sidecar*, std::uint64_t>> cancelled;
};

inline constexpr std::size_t large_payload_bytes = 30 * kibibyte;
inline constexpr std::array job_types{"pay", "ship"};
inline constexpr std::array tenants{"<default>", "acme"};

inline bus::Session::Setup setup_for(SimulatedWire& wire, std::vector<Notice>& notices, const Party& party,
                                     codec::Role role, const Scenario& scenario, World& world) {
  const Connection connection{.name = party.name(), .namespace_name = scenario.created_namespace ? "made" : "default"};
  const bool creates = scenario.created_namespace && role == codec::Role::broker;
  return {wire, notices, "address " + std::to_string(wire.address()), connection, role, creates, world.bits()};
}

inline void take_notices(std::vector<Notice>& notices, const Party& party, const World& world, const Scenario& scenario,
                         bool may_be_deposed = false) {
  for (const Notice& notice : std::exchange(notices, {})) {
    world.narrate(party.name() + ": " + notice.message);
    const bool is_refused = notice.kind == Notice::Kind::failed || notice.kind == Notice::Kind::refused;
    const bool lacks_room = notice.message.find("--max-workers") != std::string::npos;
    if (scenario.has_released_peers && notice.code == "unsupported") continue;
    check(!is_refused || lacks_room || (may_be_deposed && notice.code == "deposed"),
          "no client is refused but a deposed leader, and a worker that finds no room");
  }
}

}  // namespace jobstream::sim
