#pragma once

#include <list>

#include "tests/sim/gateway.hpp"

namespace jobstream::sim {

/// Checks that no job waits beside a free slot for long, whether in a sidecar or inside another gateway.
class IdleWatch {
 public:
  IdleWatch(World& world, const Scenario& scenario, std::list<Sidecar>& sidecars, std::list<Gateway>& gateways)
      : world_(world), scenario_(scenario), sidecars_(sidecars), gateways_(gateways) {}

  /// Looks again and again, until the faults stop.
  void look() {
    std::map<Slot, Instant> idle_since;
    for (Gateway& gateway : gateways_) {
      if (!gateway.alive()) continue;
      for (const auto& [id, worker] : gateway.state().workers().all()) {
        if (worker->removed || !worker->slots->has_free() || !has_waiting_job(gateway, *worker)) continue;
        const Slot slot{gateway.name(), id};
        const Instant since = idle_since[slot] = idle_since_.try_emplace(slot, world_.now()).first->second;
        check(world_.now() - std::max(since, worker->slots->last_start_at) <= scenario_.reaction_time,
              "no job waits beside a free slot");
      }
    }
    idle_since_ = std::move(idle_since);
    if (!world_.calm) world_.after(Millis(10), [this] { look(); });
  }

 private:
  /// A gateway's name and a worker's ID.
  using Slot = std::pair<std::string, std::string>;

  [[nodiscard]] bool has_waiting_job(const Gateway& gateway, const bus::LocalWorker& worker) const {
    const std::string& job_type = worker.registration.job_type;
    const auto takes_its_jobs = [&](const Sidecar& sidecar) {
      if (!sidecar.alive() || !gateway.takes_jobs_of(sidecar)) return false;
      const core::Namespace& space = sidecar.core().namespaces().at("default");
      const core::Gateway* session = core::find_in(space.gateways, gateway.name());
      return !space.throttles.contains(job_type) && (session == nullptr || !session->is_cordoned);
    };
    const auto has_one_waiting = [&](const Sidecar& sidecar) {
      return takes_its_jobs(sidecar) &&
             std::ranges::any_of(sidecar.core().namespaces().at("default").queues, [&](const auto& entry) {
               return entry.second->type->name == job_type && !entry.second->waiting.empty();
             });
    };
    const auto has_one_queued = [&](Gateway& other) {
      return other.alive() && std::ranges::any_of(other.state().workers().all(), [&](const auto& entry) {
               bool has_one = false;
               entry.second->slots->queue.for_each(
                   [&](const bus::Task& task) { has_one |= task.worker->registration.job_type == job_type; });
               return has_one;
             });
    };
    return std::ranges::any_of(sidecars_, has_one_waiting) ||
           (std::ranges::all_of(sidecars_, takes_its_jobs) && std::ranges::any_of(gateways_, has_one_queued));
  }

  World& world_;
  const Scenario& scenario_;
  std::list<Sidecar>& sidecars_;
  std::list<Gateway>& gateways_;
  std::map<Slot, Instant> idle_since_;
};

}  // namespace jobstream::sim
