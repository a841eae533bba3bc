#include "bus/c/conversions.hpp"
#include "bus/c/structs.hpp"
#include "bus/runtime/gateway_engine.hpp"

/// The host polls the engine's own queue, so a job passes through no other thread on its way.
struct jobstream_gateway {
  explicit jobstream_gateway(jobstream::Connection connection) : engine(std::move(connection)) { engine.start({}); }

  jobstream::bus::GatewayEngine engine;
  const int fd = engine.events().descriptor();
  /// What the events of the last poll point to.
  std::vector<jobstream::bus::GatewayEvent> polled;
};

namespace jobstream::c {
namespace {

bus::GatewayEngine& engine_of(jobstream_gateway* gateway) { return required(gateway, "gateway").engine; }

Worker worker_of(const jobstream_worker& given) {
  if (given.id.size == 0) throw std::invalid_argument("a worker needs an id");
  Worker worker{.job_type = string_of(given.job_type),
                .properties = {.worker_name = string_of(given.worker_name),
                               .fetch_variables = strings_of(given.fetch_variables, given.fetch_variable_count),
                               .tenants = strings_of(given.tenants, given.tenant_count),
                               .all_tenants = given.all_tenants},
                .auto_extend = given.auto_extend,
                .id = string_of(given.id),
                .reclaim_grows = !given.reclaim_is_fixed,
                .shares_capacity_with = string_of(given.shares_capacity_with)};
  if (given.capacity > 0 || given.paused) worker.capacity = given.paused ? 0 : given.capacity;
  if (given.lease_ms > 0) worker.properties.lease = duration_of(given.lease_ms);
  if (given.reclaim_ms > 0 || given.reclaim_is_fixed) worker.properties.reclaim = duration_of(given.reclaim_ms);
  return worker;
}

bus::TaskReport report_of(const jobstream_report& given) {
  if (given.action > JOBSTREAM_FORFEIT) throw std::invalid_argument("a report has an action that does not exist");
  if (given.action == JOBSTREAM_RELEASE || given.action == JOBSTREAM_FORFEIT)
    return {.op = codec::Op::release, .forfeited = given.action == JOBSTREAM_FORFEIT};
  std::string_view result = map_of(given.variables, "variables");
  if (result == codec::empty_map) result = {};
  if (given.action == JOBSTREAM_COMPLETE) return {codec::Op::complete, result};
  Failure failure{codec::repair_utf8(view_of(given.error)), codec::repair_utf8(view_of(given.code))};
  if (given.has_retry_after) failure.retry_after = duration_of(given.retry_after_ms);
  return {codec::Op::fail, result, std::make_unique<Failure>(std::move(failure))};
}

/// Adds to the host's array whatever it should know of an engine's event.
struct GatewayEventWriter {
  void operator()(const bus::TaskStarted& started) {
    const bus::JobData& job = *started.data;
    jobstream_gateway_event event = about(JOBSTREAM_JOB, job.task);
    event.user_data = *static_cast<const std::uint64_t*>(started.worker);
    event.attempt = job.attempt;
    event.priority = job.priority;
    event.key = c_key_of(job.key);
    event.job_type = bytes_of(job.job_type);
    event.tenant = bytes_of(job.tenant);
    event.broker = bytes_of(job.broker);
    event.headers = bytes_of(job.headers);
    event.variables = bytes_of(job.variables);
    event.checkpoint = bytes_of(job.checkpoint.empty() ? codec::empty_map : job.checkpoint);
    events.add(event);
  }
  void operator()(const bus::TaskRevoked& revoked) { events.add(about(JOBSTREAM_REVOKED, revoked.task)); }
  void operator()(const bus::TaskSettled& settled) {
    constexpr std::array kinds{JOBSTREAM_STORED, JOBSTREAM_SUPERSEDED, JOBSTREAM_FATE_UNKNOWN};
    events.add(about(kinds[static_cast<std::size_t>(settled.fate)], settled.task));
  }
  void operator()(const bus::WorkerGone& /*gone*/) {}
  void operator()(const std::unique_ptr<Notice>& notice) { events.add(notice_event<jobstream_gateway_event>(*notice)); }
  void operator()(const bus::GatewayEnded& ended) {
    jobstream_gateway_event event = about(JOBSTREAM_ENDED, 0);
    if (ended.failure) {
      event.code = bytes_of(ended.failure->code());
      event.message = bytes_of(ended.failure->what());
    }
    events.add(event);
  }

  static jobstream_gateway_event about(std::uint64_t kind, bus::TaskId task) {
    jobstream_gateway_event event{};
    event.kind = kind;
    event.job = task;
    return event;
  }

  EventArray<jobstream_gateway_event> events;
};

}  // namespace
}  // namespace jobstream::c

using namespace jobstream;
using namespace jobstream::c;

jobstream_error* jobstream_gateway_new(const jobstream_connection* connection, jobstream_gateway** gateway) {
  return guarded([&] {
    required(gateway, "gateway") = nullptr;
    *gateway = new jobstream_gateway(connection_of(connection));
  });
}

void jobstream_gateway_free(jobstream_gateway* gateway) {
  if (gateway == nullptr || gateway->engine.in_forked_child()) return;
  gateway->engine.close(Millis(0));
  gateway->engine.wait_until_closed();
  delete gateway;
}

int jobstream_gateway_fd(const jobstream_gateway* gateway) { return gateway == nullptr ? -1 : gateway->fd; }

jobstream_error* jobstream_gateway_poll(jobstream_gateway* gateway, jobstream_gateway_event* events, size_t event_size,
                                        size_t capacity, size_t* count) {
  return guarded([&] {
    GatewayEventWriter writer{{events, event_size, count}};
    if (engine_of(gateway).in_forked_child()) throw bus::ForkError();
    gateway->polled.clear();
    gateway->engine.events().poll(gateway->polled, capacity);
    for (const bus::GatewayEvent& event : gateway->polled) std::visit(writer, event);
  });
}

jobstream_error* jobstream_gateway_add_sidecar(jobstream_gateway* gateway, jobstream_bytes endpoint) {
  return guarded([&] { engine_of(gateway).add_sidecar(bus::Endpoint::parse_remote(view_of(endpoint))); });
}

jobstream_error* jobstream_gateway_remove_sidecar(jobstream_gateway* gateway, jobstream_bytes endpoint,
                                                  uint64_t grace_ms) {
  return guarded([&] {
    engine_of(gateway).remove_sidecar(bus::Endpoint::parse_remote(view_of(endpoint)), duration_of(grace_ms));
  });
}

jobstream_error* jobstream_gateway_discover(jobstream_gateway* gateway, jobstream_bytes name) {
  return guarded([&] { engine_of(gateway).discover(bus::Endpoint::parse_name(view_of(name))); });
}

jobstream_error* jobstream_gateway_add_worker(jobstream_gateway* gateway, const jobstream_worker* worker) {
  return guarded([&] {
    const jobstream_worker given = read_struct(worker);
    engine_of(gateway).add_worker(worker_of(given), std::make_shared<std::uint64_t>(given.user_data));
  });
}

jobstream_error* jobstream_gateway_set_capacity(jobstream_gateway* gateway, jobstream_bytes worker_id,
                                                uint32_t capacity) {
  return guarded([&] { engine_of(gateway).set_capacity(view_of(worker_id), capacity); });
}

jobstream_error* jobstream_gateway_remove_worker(jobstream_gateway* gateway, jobstream_bytes worker_id) {
  return guarded([&] { engine_of(gateway).remove_worker(view_of(worker_id)); });
}

jobstream_error* jobstream_gateway_set_result_memory(jobstream_gateway* gateway, size_t limit_bytes) {
  return guarded([&] { engine_of(gateway).set_result_memory(limit_bytes); });
}

jobstream_error* jobstream_gateway_close(jobstream_gateway* gateway, uint64_t grace_ms) {
  return guarded([&] { engine_of(gateway).close(duration_of(grace_ms)); });
}

jobstream_error* jobstream_gateway_report(jobstream_gateway* gateway, const jobstream_report* reports, size_t count) {
  std::size_t index = 0;
  const auto next = [&](std::size_t wanted) {
    const jobstream_report given = read_struct(reports, index = wanted);
    return bus::GatewayEngine::ListedReport{given.job, report_of(given), given.wants_fate};
  };
  return guarded([&] { engine_of(gateway).report_each(count, next); }, index);
}

jobstream_error* jobstream_gateway_extend(jobstream_gateway* gateway, uint64_t job, uint64_t lease_ms) {
  return guarded([&] { engine_of(gateway).extend(job, duration_of(lease_ms)); });
}

jobstream_error* jobstream_gateway_progress(jobstream_gateway* gateway, uint64_t job, jobstream_bytes value) {
  return guarded([&] { engine_of(gateway).set_progress(job, map_of(value, "progress")); });
}

jobstream_error* jobstream_gateway_max_result_bytes(jobstream_gateway* gateway, uint64_t job, size_t* limit_bytes) {
  return guarded([&] { required(limit_bytes, "limit_bytes") = engine_of(gateway).max_result_bytes(job); });
}
