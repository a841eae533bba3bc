#include <deque>

#include "bus/c/broker_inbox.hpp"
#include "bus/c/conversions.hpp"
#include "bus/c/structs.hpp"
#include "bus/runtime/broker_engine.hpp"
#include "codec/msgpack/read_value.hpp"

struct jobstream_group {
  std::shared_ptr<jobstream::bus::BrokerLoop> loop = jobstream::c::start_loop(nullptr);
};

struct jobstream_broker {
  jobstream_broker(const jobstream_group* group, const jobstream::GatewayStreamer::Options& options)
      : loop(group != nullptr ? group->loop : jobstream::c::start_loop(&options.connection)),
        engine(*loop, options, &inbox) {}

  /// Replaces `polled`, and tells the engine what has been delivered, which makes room for more offers.
  void take_items(std::size_t max_count) {
    polled.clear();
    packed_controls.clear();
    inbox.poll(polled, max_count);
    for (jobstream::c::BrokerItem& item : polled) {
      if (auto* batch = std::get_if<jobstream::bus::Batch>(&item)) engine.on_delivered(std::move(*batch));
      if (std::holds_alternative<jobstream::Notice>(item)) engine.on_notice_delivered();
    }
  }

  jobstream::c::BrokerInbox inbox;
  const int fd = inbox.descriptor();
  std::shared_ptr<jobstream::bus::BrokerLoop> loop;
  jobstream::bus::BrokerEngine engine;
  // What the events of the last poll point to.
  std::vector<jobstream::c::BrokerItem> polled;
  std::deque<jobstream::codec::Buffer> packed_controls;
};

namespace jobstream::c {
namespace {

static_assert(static_cast<int>(Admission::accepted) == JOBSTREAM_ACCEPTED &&
              static_cast<int>(Admission::duplicate) == JOBSTREAM_DUPLICATE &&
              static_cast<int>(Admission::busy) == JOBSTREAM_BUSY);

bus::BrokerEngine& engine_of(jobstream_broker* broker) { return required(broker, "broker").engine; }

GatewayStreamer::Options options_of(const jobstream_broker_options& given, Connection connection) {
  GatewayStreamer::Options options{.connection = std::move(connection),
                                   .create_namespace = given.create_namespace,
                                   .term = given.term,
                                   .confirms = given.confirms};
  if (given.endpoint.size > 0) options.endpoint = string_of(given.endpoint);
  if (given.max_pending_jobs > 0) options.max_pending_jobs = given.max_pending_jobs;
  if (given.max_pending_bytes > 0) options.max_pending_bytes = given.max_pending_bytes;
  for (const std::string& control : strings_of(given.controls, given.control_count))
    options.controls.push_back(codec::read_value(control, codec::read_control).control);
  // The engine never calls these. It only looks whether there are any.
  if (given.wants_controls) options.on_control = [](const Control&) {};
  if (given.wants_progress) options.on_progress = [](const Key&, const Variables&) {};
  return options;
}

Variables variables_of(jobstream_bytes bytes, std::string_view field) {
  return bytes.size == 0 ? Variables() : Variables(Value(map_of(bytes, field)));
}

bus::BrokerEngine::ListedOffer offer_of(const jobstream_offer& given) {
  return {{.key = key_of(given.key),
           .job_type = string_of(given.job_type),
           .tenant = std::string(given.tenant.size > 0 ? view_of(given.tenant) : default_tenant),
           .headers = variables_of(given.headers, "headers"),
           .variables = variables_of(given.variables, "variables"),
           .again = given.again,
           .run = given.run,
           .priority = given.priority,
           .concurrency_key = string_of(given.concurrency_key),
           .concurrency_limit = std::max(given.concurrency_limit, 1U),
           .checkpoint = variables_of(given.checkpoint, "checkpoint")},
          given.stream > 0 ? std::optional(given.stream) : std::nullopt};
}

/// Adds to the host's array whatever it should know of an item.
struct BrokerEventWriter {
  void operator()(const Outcome& outcome) {
    constexpr std::array kinds{JOBSTREAM_COMPLETED, JOBSTREAM_FAILED, JOBSTREAM_RETURNED, JOBSTREAM_ABANDONED};
    jobstream_broker_event event{};
    event.kind = kinds[static_cast<std::size_t>(outcome.kind)];
    event.key = c_key_of(outcome.key);
    event.run = outcome.run;
    event.variables = bytes_of(outcome.variables.view().msgpack());
    event.checkpoint = bytes_of(outcome.checkpoint.view().msgpack());
    event.retry_after_ms = outcome.retry_after.value_or(unknown).count();
    event.waited_ms = outcome.waited.value_or(unknown).count();
    event.ran_ms = outcome.ran.value_or(unknown).count();
    event.code = bytes_of(outcome.kind == Outcome::Kind::returned ? outcome.reason : outcome.code);
    event.message = bytes_of(outcome.error);
    events.add(event);
  }
  void operator()(const bus::Progress& progress) {
    jobstream_broker_event event{};
    event.kind = JOBSTREAM_PROGRESS;
    event.key = c_key_of(progress.key);
    event.variables = bytes_of(progress.value.view().msgpack());
    events.add(event);
  }
  void operator()(const Control& control) {
    codec::Writer writer(packed_controls.emplace_back());
    codec::write_control(writer, control);
    jobstream_broker_event event{};
    event.kind = JOBSTREAM_CONTROL;
    event.variables = bytes_of(packed_controls.back().view());
    events.add(event);
  }
  void operator()(const bus::Batch& /*delivered*/) {}
  void operator()(const Notice& notice) {
    auto event = notice_event<jobstream_broker_event>(notice);
    if (ends_session(notice)) event.kind = JOBSTREAM_ENDED;
    if (notice.kind == Notice::Kind::closed) event.code = event.message = {};
    events.add(event);
  }

  static constexpr Millis unknown{-1};
  EventArray<jobstream_broker_event> events;
  std::deque<codec::Buffer>& packed_controls;
};

}  // namespace
}  // namespace jobstream::c

using namespace jobstream;
using namespace jobstream::c;

jobstream_error* jobstream_group_new(jobstream_group** group) {
  return guarded([&] {
    required(group, "group") = nullptr;
    *group = new jobstream_group();
  });
}

void jobstream_group_free(jobstream_group* group) { delete group; }

jobstream_error* jobstream_broker_new(const jobstream_connection* connection, const jobstream_broker_options* options,
                                      jobstream_broker** broker) {
  return guarded([&] {
    required(broker, "broker") = nullptr;
    const jobstream_broker_options given = options != nullptr ? read_struct(options) : jobstream_broker_options{};
    *broker = new jobstream_broker(given.group, options_of(given, connection_of(connection)));
  });
}

void jobstream_broker_free(jobstream_broker* broker) {
  if (broker == nullptr || broker->engine.in_forked_child()) return;
  broker->engine.close();
  // Until then, the I/O thread may have events for the inbox.
  while (!broker->engine.has_told_all()) {
    std::array ready{bus::readable(broker->fd)};
    bus::poll_for(ready, std::chrono::hours(1));
    broker->take_items(SIZE_MAX);
  }
  if (!broker->loop->is_group()) broker->loop->stop();
  delete broker;
}

int jobstream_broker_fd(const jobstream_broker* broker) { return broker == nullptr ? -1 : broker->fd; }

jobstream_error* jobstream_broker_poll(jobstream_broker* broker, jobstream_broker_event* events, size_t event_size,
                                       size_t capacity, size_t* count) {
  return guarded([&] {
    BrokerEventWriter writer{{events, event_size, count}, required(broker, "broker").packed_controls};
    if (broker->engine.in_forked_child()) throw bus::ForkError();
    broker->take_items(capacity);
    for (const BrokerItem& item : broker->polled) std::visit(writer, item);
  });
}

jobstream_error* jobstream_broker_offer(jobstream_broker* broker, const jobstream_offer* offers, size_t count,
                                        uint8_t* admissions) {
  std::size_t index = 0;
  const auto next = [&](std::size_t wanted) {
    required(admissions, "admissions");
    return offer_of(read_struct(offers, index = wanted));
  };
  const auto note = [&](Admission admission) { admissions[index] = static_cast<std::uint8_t>(admission); };
  return guarded([&] { engine_of(broker).try_offer_each(count, next, note); }, index);
}

jobstream_error* jobstream_broker_cancel(jobstream_broker* broker, const jobstream_key* key) {
  return guarded([&] { engine_of(broker).cancel(key_of(required(key, "key"))); });
}

jobstream_error* jobstream_broker_confirm(jobstream_broker* broker, const jobstream_key* key, uint64_t run) {
  return guarded([&] {
    if (!std::in_range<codec::RunId>(run)) throw std::invalid_argument("run must be that of an outcome");
    engine_of(broker).confirm({.key = key_of(required(key, "key")), .run = static_cast<codec::RunId>(run)});
  });
}

jobstream_error* jobstream_broker_pause(jobstream_broker* broker, jobstream_bytes job_type, uint64_t duration_ms) {
  const auto duration = duration_ms > 0 ? std::optional(duration_of(duration_ms)) : std::nullopt;
  return guarded([&] { engine_of(broker).pause(view_of(job_type), duration); });
}

jobstream_error* jobstream_broker_resume(jobstream_broker* broker, jobstream_bytes job_type) {
  return guarded([&] { engine_of(broker).resume(view_of(job_type)); });
}

jobstream_error* jobstream_broker_limit(jobstream_broker* broker, jobstream_bytes job_type, double per_second) {
  const auto rate = per_second != 0 ? std::optional(per_second) : std::nullopt;
  return guarded([&] { engine_of(broker).limit(view_of(job_type), rate); });
}

jobstream_error* jobstream_broker_streams(jobstream_broker* broker, jobstream_bytes job_type, jobstream_bytes tenant,
                                          uint64_t timeout_ms, jobstream_bytes* streams) {
  return guarded([&] {
    required(streams, "streams") = {};
    const auto only_tenant = tenant.size > 0 ? std::optional(view_of(tenant)) : std::nullopt;
    const std::string found = engine_of(broker).find_streams(view_of(job_type), only_tenant, duration_of(timeout_ms));
    auto* copy = static_cast<char*>(std::malloc(found.size()));
    if (copy == nullptr) throw std::bad_alloc();
    *streams = {copy, found.copy(copy, found.size())};
  });
}

jobstream_error* jobstream_broker_close(jobstream_broker* broker) {
  return guarded([&] { engine_of(broker).close(); });
}
