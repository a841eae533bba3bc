#include "tests/sim/gateway.hpp"

namespace jobstream::sim {

using namespace std::chrono_literals;
using codec::Op;

namespace {

const std::string& capacity_name_of(const bus::LocalWorker& worker) {
  return *static_cast<const std::string*>(worker.context.get());
}

}  // namespace

void Gateway::start() {
  if (alive()) return;
  state_ = std::make_unique<bus::GatewayState>();
  closing_ = false;
  // A spare result that gives way may be the only copy.
  if (!scenario_.gentle && world().one_in(3)) state_->set_result_memory(2 * kibibyte);
  discover();
  for (const char* job_type : job_types) add_worker(job_type);
}

void Gateway::discover() {
  if (!alive() || closing_) return;
  std::set<Address> missing = network_.listed_addresses;
  auto wire = wires_.begin();
  for (bus::SidecarLink& link : state_->links()) {
    const Address address = wire++->address();
    if (!missing.contains(address)) {
      link.close(never);
    } else if (link.reopen()) {
      missing.erase(address);
    }
  }
  for (const Address address : missing) {
    SimulatedWire& added = wires_.emplace_back(network_, *this, address);
    bus::SidecarLink& link =
        state_->add_link(setup_for(added, notices_, *this, codec::Role::gateway, scenario_, world()));
    link.set_discovered(scenario_.discovery);
    added.session = &link;
  }
  wake();
}

bool Gateway::takes_jobs_of(const Sidecar& sidecar) const {
  auto wire = wires_.begin();
  return std::ranges::any_of(state_->links(), [&](const bus::SidecarLink& link) {
    return network_.sidecar_at(wire++->address()) == &sidecar && link.takes_jobs();
  });
}

void Gateway::add_worker(const std::string& job_type) {
  Worker worker{job_type, static_cast<std::uint32_t>(world().one_of({1, 2, 8}))};
  worker.properties.all_tenants = scenario_.steers && world().one_in(2);
  if (!worker.properties.all_tenants) worker.properties.tenants = {tenants.begin(), tenants.end()};
  worker.properties.lease = scenario_.large_inputs ? 60s : world().one_of<Millis>({600ms, 2s, 60s});
  if (!scenario_.holds_grow) worker.properties.reclaim = scenario_.gentle ? 4s : world().one_of<Millis>({0ms, 1500ms});
  if (world().one_in(3)) worker.properties.fetch_variables = {"absent"};
  worker.auto_extend = scenario_.gentle || world().one_in(2);
  // Its context names the capacity that its executions are counted against.
  auto capacity_name = std::make_shared<std::string>("capacity-" + std::to_string(capacities_.size()));
  for (const auto& [id, other] : state_->workers().all()) {
    if (other->removed || !world().one_in(4)) continue;
    worker.shares_capacity_with = id;
    *capacity_name = capacity_name_of(*other);
  }
  capacities_.try_emplace(*capacity_name, worker.capacity);
  state_->add_worker(worker, capacity_name);
}

void Gateway::kill() {
  for (auto& [number, execution] : executions_) stop_counting(execution);
  executions_.clear();
  unsettled_.clear();
  state_.reset();
  wires_.clear();
}

void Gateway::reconfigure() {
  if (!alive() || paused || closing_) return;
  const auto& workers = state_->workers().all();
  const auto worker =
      std::next(workers.begin(), static_cast<std::ptrdiff_t>(world().between(0, workers.size() - 1)))->second;
  if (worker->removed) return;
  if (world().one_in(2)) {
    const bus::WorkerContext context = state_->remove_worker(worker->id, world().now());
    add_worker(worker->registration.job_type);
  } else {
    const auto capacity = static_cast<std::uint32_t>(world().between(1, 6));
    std::uint32_t& highest = capacities_.at(capacity_name_of(*worker));
    highest = std::max(highest, capacity);
    state_->set_capacity(worker->id, capacity, world().now());
  }
  wake();
}

void Gateway::close(Millis grace, bool come_back) {
  if (!alive() || paused) return;
  closing_ = true;
  come_back_ = come_back;
  state_->close(world().now() + grace);
  wake();
}

Instant Gateway::turn() {
  take_events();
  for (const auto& [id, worker] : state_->workers().all()) {
    if (!worker->is_stand_in) capacities_[capacity_name_of(*worker)] = worker->slots->capacity;
  }
  for (auto next = executions_.begin(); next != executions_.end();) {
    auto& [number, execution] = *next;
    // A cancelled job goes on until it is told to stop, so that the end of the simulation finds one that never is.
    if (execution.ends_at <= world().now() && execution.live && scenario_.must_stop(execution.job))
      execution.ends_at = world().now() + 500ms;
    if (execution.ends_at > world().now()) {
      ++next;
      continue;
    }
    finish(number, execution);
    next = executions_.erase(next);
  }
  state_->advance(world().now());
  erase_finished_links();
  take_events();
  if (closing_ && state_->links().empty()) {
    check(state_->tasks().size() == executions_.size(), "a closed gateway has only the tasks that still run");
    check(state_->tasks().kept_bytes() == 0 && unsettled_.empty(), "a closed gateway has told every result's fate");
    kill();
    if (come_back_) start();
    return never;
  }
  Instant due_at = state_->next_due();
  for (const auto& [number, execution] : executions_) due_at = std::min(due_at, execution.ends_at);
  return due_at;
}

void Gateway::erase_finished_links() {
  auto link = state_->links().begin();
  for (auto wire = wires_.begin(); wire != wires_.end();) {
    const bus::SidecarLink& each = *link++;
    const bool is_over = each.is_over();
    if (is_over) state_->erase_link(each);
    wire = is_over ? wires_.erase(wire) : std::next(wire);
  }
}

void Gateway::take_events() {
  take_notices(notices_, *this, world(), scenario_);
  for (const bus::GatewayEvent& event : std::exchange(state_->tasks().events(), {})) {
    if (const auto* started = std::get_if<bus::TaskStarted>(&event)) begin(*started);
    if (const auto* revoked = std::get_if<bus::TaskRevoked>(&event)) stop(revoked->task);
    if (const auto* settled = std::get_if<bus::TaskSettled>(&event)) settle(*settled);
    if (const auto* notice = std::get_if<std::unique_ptr<Notice>>(&event)) hear(**notice);
  }
}

void Gateway::hear(const Notice& notice) const {
  world().narrate(name() + ": " + notice.message);
  check(!scenario_.gentle || notice.code != "results_dropped", "gentle faults make no gateway give up a result");
}

void Gateway::begin(const bus::TaskStarted& started) {
  const JobId job{started.data->broker, started.data->key};
  JobHistory& history = scenario_.histories[job];
  world().narrate(name() + " starts " + job.first + '/' + job.second.to_string());
  if (scenario_.protects(history)) {
    check(history.live_executions == 0, "a job starts once, unless its gateway died or was away past its hold");
    check(!history.has_safe_result, "a result that its broker confirms is never made again");
  }
  ++history.live_executions;
  if (scenario_.steers) check_steering(*started.data, history);
  history.last_start_at = world().now();
  if (world().now() - history.counting_since > 1s) {
    history.counting_since = world().now();
    history.recent_starts = 0;
  }
  // A job that is returned as `full` starts afresh with its next offer, which its broker paces.
  check(++history.recent_starts <= 40 || scenario_.limits.job_memory_bytes < mebibyte,
        "a job that is always released does not spin");
  const std::string& capacity_name = *static_cast<std::string*>(started.worker);
  const auto longest = world().now() < sick_until_ ? 0ms
                       : world().calm              ? 20ms
                                                   : world().one_of<Millis>({1ms, 20ms, 300ms, 3s});
  executions_[++scenario_.executions_started] = {started.data->task, job, capacity_name,
                                                 world().now() + world().up_to(longest)};
  const auto running = std::ranges::count_if(
      executions_, [&](const auto& entry) { return entry.second.capacity_name == capacity_name; });
  check(running <= capacities_.at(capacity_name),
        "workers never run more than their capacity, for all sidecars together");
  if (scenario_.steers && world().one_in(4)) report_progress(scenario_.executions_started);
}

void Gateway::check_steering(const bus::JobData& data, const JobHistory& history) const {
  const Value checkpoint(data.checkpoint.empty() ? codec::empty_map : data.checkpoint);
  check(data.checkpoint.empty() ||
            checkpoint["job"].as<std::string>() == std::string(data.broker) + '/' + data.key.to_string(),
        "a checkpoint belongs to its job");
  if (!scenario_.gentle || scenario_.has_released_peers) return;
  check(scenario_.has_had_fault || checkpoint.get_or<std::uint64_t>("execution", 0) == history.last_progress,
        "an attempt starts from the last progress of the one before");
  if (history.concurrency_key.empty()) return;
  std::uint32_t running = 0;
  for (auto& [id, other] : scenario_.histories) {
    if (other.concurrency_key == history.concurrency_key && other.live_executions > 0 && scenario_.protects(other))
      ++running;
  }
  check(running <= history.concurrency_limit, "gentle faults take no concurrency key over its limit");
}

void Gateway::report_progress(std::uint64_t number) {
  const Execution& execution = executions_.at(number);
  const auto value =
      Variables().set("execution", number).set("job", execution.job.first + '/' + execution.job.second.to_string());
  bus::TaskTable::set_progress(*state_->find_running(execution.task), value.view().msgpack());
  scenario_.histories[execution.job].last_progress = number;
}

void Gateway::stop(bus::TaskId task) {
  for (auto& [number, execution] : executions_) {
    if (execution.task != task) continue;
    check(!scenario_.protects(scenario_.histories[execution.job]), "gentle faults stop no running job");
    stop_counting(execution);
    // Some handlers ignore their stop token.
    if (world().one_in(2)) execution.ends_at = std::min(execution.ends_at, world().now() + world().up_to(5ms));
  }
}

void Gateway::finish(std::uint64_t number, Execution& execution) {
  stop_counting(execution);
  const bool succeeds = world().calm || !world().one_in(scenario_.failures_one_in);
  const Op op = world().now() < sick_until_ ? Op::release
                : succeeds                  ? Op::complete
                                            : world().one_of({Op::fail, Op::release});
  const auto& [broker, key] = execution.job;
  auto result = Variables().set("execution", number).set("job", broker + '/' + key.to_string());
  if (scenario_.slow_links && key.to_string().ends_with("10"))
    result.set("padding", std::string(large_payload_bytes, 'x'));
  auto failure = op == Op::fail ? std::make_unique<Failure>(Failure{"declined"}) : nullptr;
  bus::Task* task = state_->find_running(execution.task);
  check(task != nullptr, "a task lasts until the application reports it");
  if (op != Op::release && !scenario_.has_released_peers && scenario_.confirming.contains(broker))
    scenario_.histories[execution.job].has_safe_result = true;
  if (scenario_.steers && world().one_in(4)) report_progress(number);
  // Only a report that no one listens to may have its reply folded.
  if (world().one_in(2)) {
    bus::TaskTable::listen_for_fate(*task);
    unsettled_[execution.task] = {execution.job, number};
  }
  const bool forfeits = op == Op::release && !world().calm && world().one_in(3);
  if (forfeits) scenario_.histories[execution.job].was_forfeited = true;
  state_->tasks().report(*task, {op, op == Op::release ? "" : result.view().msgpack(), std::move(failure), forfeits},
                         world().now());
}

void Gateway::settle(const bus::TaskSettled& settled) {
  const auto entry = unsettled_.extract(settled.task);
  check(!entry.empty(), "a result's fate is told once, after its report");
  const auto& [job, execution] = entry.mapped();
  const std::set<std::uint64_t>& stored = scenario_.histories[job].stored_executions;
  check(settled.fate != Fate::stored || !stored.empty(), "a result is called stored only if its job's is");
  check(settled.fate != Fate::superseded || !stored.contains(execution), "a stored result is not called superseded");
}

void Gateway::stop_counting(Execution& execution) {
  if (std::exchange(execution.live, false)) --scenario_.histories[execution.job].live_executions;
}

}  // namespace jobstream::sim
