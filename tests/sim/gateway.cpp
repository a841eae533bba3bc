#include "tests/sim/clients.hpp"

namespace jobstream::sim {

using namespace std::chrono_literals;
using codec::Op;

void Gateway::start() {
  if (alive()) return;
  state_ = std::make_unique<bus::GatewayState>();
  closing_ = false;
  for (Sidecar* sidecar : sidecars_) {
    SimulatedWire& wire = wires_.emplace_back(network_, *this, *sidecar);
    wire.session = &state_->add_session(setup_for(wire, *this, codec::Role::gateway, scenario_, world()));
  }
  for (const char* job_type : job_types) add_worker(job_type);
  wake();
}

void Gateway::add_worker(const std::string& job_type) {
  Worker worker{job_type, static_cast<std::uint32_t>(world().one_of({1, 2, 8}))};
  worker.properties.tenants = {tenants.begin(), tenants.end()};
  worker.properties.lease = world().one_of<Millis>({600ms, 2s, 60s});
  worker.properties.reclaim = scenario_.gentle ? 4s : world().one_of<Millis>({0ms, 20ms, 1500ms});
  if (world().one_in(3)) worker.properties.fetch_variables = {"absent"};
  worker.auto_extend = scenario_.gentle || world().one_in(2);
  capacities_[state_->add_worker(worker, [](Job /*job*/) {})] = worker.capacity;
}

void Gateway::kill() {
  for (auto& [number, run] : runs_) stop_counting(run);
  runs_.clear();
  state_.reset();
  wires_.clear();
}

void Gateway::reconfigure() {
  if (!alive() || paused || closing_) return;
  const auto& workers = state_->workers();
  const auto worker =
      std::next(workers.begin(), static_cast<std::ptrdiff_t>(world().between(0, workers.size() - 1)))->second;
  if (worker->removed) return;
  if (world().one_in(2)) {
    state_->remove_worker(worker->id);
    add_worker(worker->registration.job_type);
  } else {
    const auto capacity = static_cast<std::uint32_t>(world().between(1, 6));
    capacities_[worker->id] = std::max(capacities_[worker->id], capacity);
    state_->set_capacity(worker->id, capacity, world().now());
  }
  wake();
}

void Gateway::close(Millis grace, bool come_back) {
  if (!alive() || paused) return;
  closing_ = true;
  come_back_ = come_back;
  for (bus::GatewaySession& session : state_->sessions()) session.wind_down(world().now() + grace);
  wake();
}

Instant Gateway::turn() {
  take_tasks();
  for (const auto& [id, worker] : state_->workers()) capacities_[id] = worker->capacity;
  for (auto run = runs_.begin(); run != runs_.end();) {
    if (run->second.ends_at > world().now()) {
      ++run;
      continue;
    }
    finish(run->first, run->second);
    run = runs_.erase(run);
  }
  state_->advance(world().now());
  take_tasks();
  if (std::ranges::all_of(state_->sessions(), &bus::Session::is_over)) {
    kill();
    if (come_back_) start();
    return never;
  }
  Instant due_at = state_->next_due();
  for (const auto& [number, run] : runs_) due_at = std::min(due_at, run.ends_at);
  return due_at;
}

void Gateway::take_tasks() {
  for (const bus::TaskRef& task : std::exchange(state_->started, {})) begin(task);
  for (const bus::TaskRef& task : std::exchange(state_->stopped, {})) {
    check(!scenario_.gentle, "gentle faults stop no running job");
    for (auto& [number, run] : runs_) {
      if (run.task != task) continue;
      stop_counting(run);
      // Some handlers ignore their stop token.
      if (world().one_in(2)) run.ends_at = std::min(run.ends_at, world().now() + world().up_to(5ms));
    }
  }
}

void Gateway::begin(const bus::TaskRef& task) {
  const int live_runs = ++scenario_.live_runs[{std::string(task->broker), task->key}];
  check(!scenario_.gentle || live_runs == 1, "gentle faults start no running job twice");
  const auto longest = world().calm ? 20ms : world().one_of<Millis>({1ms, 20ms, 300ms, 3s});
  runs_[++scenario_.runs_started] = {task, world().now() + world().up_to(longest)};
  const auto running =
      std::ranges::count_if(runs_, [&](const auto& entry) { return entry.second.task->worker == task->worker; });
  check(running <= capacities_.at(task->worker->id),
        "a worker never runs more than its capacity, for all sidecars together");
}

void Gateway::finish(std::uint64_t number, Run& run) {
  stop_counting(run);
  const Op op = world().calm || !world().one_in(8) ? Op::complete : world().one_of({Op::fail, Op::release});
  const auto result =
      Variables().set("run", number).set("job", std::string(run.task->broker) + '/' + run.task->key.to_string());
  auto failure = op == Op::fail ? std::make_unique<Failure>(Failure{"declined"}) : nullptr;
  check(state_->report(*run.task, op, op == Op::release ? "" : result.view().msgpack(), std::move(failure),
                       world().now()),
        "a run reports once");
}

void Gateway::stop_counting(Run& run) {
  if (std::exchange(run.live, false)) --scenario_.live_runs[{std::string(run.task->broker), run.task->key}];
}

}  // namespace jobstream::sim
