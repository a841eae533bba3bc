#include "bus/gateway/workers.hpp"

#include "codec/base/marks.hpp"

namespace jobstream::bus {
namespace {

void require(bool is_met, const char* rule) {
  if (!is_met) throw std::invalid_argument(rule);
}

void check_capacity(std::uint32_t capacity) { require(capacity <= codec::max_slots, "capacity must be 65536 at most"); }

void check(const Worker& worker) {
  const Properties& properties = worker.properties;
  codec::require_label("job_type", worker.job_type);
  codec::require_label("the worker's id", worker.id);
  for (const std::string& tenant : properties.tenants) codec::require_label("a tenant", tenant);
  for (const std::string& name : properties.fetch_variables) codec::require_label("a fetched variable's name", name);
  check_capacity(worker.capacity);
  require(properties.lease >= Millis(1) && properties.lease <= codec::max_lease, "lease must be from 1 ms to 365 days");
  require(properties.reclaim >= Millis(0) && properties.reclaim <= codec::max_reclaim,
          "reclaim must be from 0 to an hour");
  require(!properties.all_tenants || properties.tenants.empty(), "tenants must be empty with all_tenants");
  require(properties.tenants.size() <= codec::max_tenants, "a worker has 256 tenants at most");
  require(properties.fetch_variables.size() <= codec::max_fetched_variables, "a worker fetches 1024 variables at most");
  require(properties.worker_name.size() <= codec::max_worker_name_bytes && codec::is_utf8(properties.worker_name),
          "worker_name must be 1024 bytes of UTF-8 at most");
}

}  // namespace

LocalWorker& Workers::add(Worker worker, const WorkerContext& context) {
  if (worker.id.empty()) worker.id = make_id("worker-");
  codec::normalize(worker.properties);
  check(worker);
  if (workers_.contains(worker.id)) {
    throw std::invalid_argument("worker " + codec::quote(worker.id) +
                                " exists, or still has jobs from before its removal");
  }

  const std::string& sharer = worker.shares_capacity_with;
  LocalWorker& local = insert(worker.id, {std::move(worker.job_type), std::move(worker.properties)},
                              sharer.empty() ? make_slots(worker.capacity) : live_worker(sharer).slots);
  local.slots->workers.push_back(&local);
  local.reclaim_grows = worker.reclaim_grows.value_or(local.registration.properties.reclaim == Properties().reclaim);
  local.auto_extend = worker.auto_extend;
  local.context = context;
  announce(local);
  return local;
}

std::string Workers::make_id(std::string_view prefix) {
  while (true) {
    std::string id = std::string(prefix) + std::to_string(++ids_made_);
    if (!workers_.contains(id)) return id;
  }
}

std::shared_ptr<Slots> Workers::make_slots(std::uint32_t capacity) {
  auto slots = std::make_shared<Slots>();
  slots->number = ++slots_made_;
  slots->capacity = capacity;
  return slots;
}

LocalWorker& Workers::insert(const std::string& id, codec::Registration registration, std::shared_ptr<Slots> slots) {
  LocalWorker& worker = *workers_.emplace(id, std::make_shared<LocalWorker>()).first->second;
  worker.id = id;
  worker.registration = std::move(registration);
  worker.slots = std::move(slots);
  return index_.insert({&worker, {}});
}

LocalWorker& Workers::live_worker(std::string_view id) const {
  LocalWorker* worker = find(id);
  if (worker == nullptr || worker->removed) throw std::invalid_argument("there is no worker " + codec::excerpt(id));
  return *worker;
}

LocalWorker& Workers::set_capacity(std::string_view id, std::uint32_t capacity) {
  check_capacity(capacity);
  LocalWorker& worker = live_worker(id);
  worker.slots->capacity = capacity;
  announce(*worker.slots);
  return worker;
}

void Workers::announce(const Slots& slots) {
  for (LocalWorker* worker : slots.workers) announce(*worker);
}

LocalWorker& Workers::remove(std::string_view id) {
  LocalWorker& worker = live_worker(id);
  worker.removed = true;
  std::erase(worker.slots->workers, &worker);
  announce(worker);
  return worker;
}

WorkerContext Workers::erase(LocalWorker& worker) {
  if (!worker.kept.empty()) {
    mark<"a stand-in takes over a removed worker's results">();
    LocalWorker& stand_in = insert(make_id("~results-"), worker.registration, make_slots(0));
    stand_in.removed = stand_in.is_stand_in = true;
    stand_in.reclaim_grows = worker.reclaim_grows;
    stand_in.kept.swap(worker.kept);
    for (Task& task : stand_in.kept) task.worker = &stand_in;
  }
  WorkerContext context = std::move(worker.context);
  worker.by_due.unlink();
  index_.extract(worker);
  workers_.erase(workers_.find(worker.id));
  return context;
}

std::vector<WorkerContext> Workers::take_all_contexts() {
  std::vector<WorkerContext> contexts;
  contexts.reserve(workers_.size());
  for (const auto& [id, worker] : workers_) contexts.push_back(std::move(worker->context));
  return contexts;
}

void Workers::take_slot(LocalWorker& worker, Instant now) {
  Slots& slots = *worker.slots;
  ++slots.running;
  slots.last_start_at = now;
  if (!slots.saturated) {
    if (!slots.has_free() && source_count(slots) > 1) schedule(worker);
  } else if (now - slots.counting_since < saturation_delay) {
    ++slots.recent_starts;
  } else {
    slots.counting_since = now;
    slots.recent_starts = 1;
  }
}

Instant Workers::pause_at(const LocalWorker& worker) const {
  const Slots& slots = *worker.slots;
  if (slots.saturated || worker.removed || slots.capacity == 0 || slots.has_free()) return never;
  const Instant since = std::min(slots.queue.waiting_since(), source_count(slots) > 1 ? slots.last_start_at : never);
  return since == never ? never : since + saturation_delay;
}

bool Workers::pause_if_due(LocalWorker& worker, Instant now) {
  if (pause_at(worker) > now) return false;
  mark<"a full worker is paused">();
  worker.slots->saturated = true;
  announce(*worker.slots);
  return true;
}

void Workers::resume(Slots& slots) {
  if (!std::exchange(slots.saturated, false)) return;
  announce(slots);
  for (LocalWorker* worker : slots.workers) schedule(*worker);
}

void Workers::schedule_extension(LocalWorker& worker, Instant now) {
  if (worker.extend_at != never) return;
  // A third of the lease, so that an extension can be late once.
  worker.extend_at = now + std::max(worker.lease() / 3, Millis(1));
  schedule(worker);
}

/// A timer that fires early does no harm, so only an earlier time moves it.
void Workers::schedule(LocalWorker& worker) {
  const Instant due_at = std::min(worker.extend_at, pause_at(worker));
  if (due_at != never && (!worker.by_due.is_linked() || due_at < worker.due_at)) due_.place(worker, due_at);
}

LocalWorker* Workers::take_due(Instant now) {
  if (next_due() > now) return nullptr;
  LocalWorker& worker = due_.front();
  due_.remove(worker);
  return &worker;
}

}  // namespace jobstream::bus
