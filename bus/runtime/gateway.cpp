#include "jobstream/gateway.hpp"

#include "bus/runtime/gateway_callbacks.hpp"

namespace jobstream {
namespace {

std::string_view bytes_unless_empty(const Variables& variables) {
  return variables.empty() ? "" : variables.view().msgpack();
}

}  // namespace

Job::Job(std::shared_ptr<bus::GatewayCallbacks> gateway, std::shared_ptr<bus::JobData> data)
    : gateway_(std::move(gateway)), data_(std::move(data)) {}

Job::Job(Job&& other) noexcept = default;

Job& Job::operator=(Job&& other) noexcept {
  Job replaced(std::move(other));
  std::swap(gateway_, replaced.gateway_);
  std::swap(data_, replaced.data_);
  std::swap(reported_, replaced.reported_);
  return *this;
}

Job::~Job() {
  if (data_ && !reported_ && !gateway_->engine().in_forked_child()) gateway_->drop(data_->task);
}

bus::JobData& Job::data() const {
  if (!data_) throw std::logic_error("this Job has been moved from");
  return *data_;
}

const Key& Job::key() const { return data().key; }
std::string_view Job::job_type() const { return data().job_type; }
std::string_view Job::tenant() const { return data().tenant; }
std::string_view Job::broker() const { return data().broker; }
std::uint32_t Job::attempt() const { return data().attempt; }
std::int32_t Job::priority() const { return data().priority; }
Value Job::headers() const { return Value(data().headers, "headers"); }
Value Job::variables() const { return Value(data().variables, "variables"); }

Value Job::checkpoint() const {
  return Value(data().checkpoint.empty() ? codec::empty_map : data().checkpoint, "checkpoint");
}

std::size_t Job::max_result_bytes() const {
  const bus::TaskId id = data().task;
  return gateway_->engine().max_result_bytes(id);
}

std::stop_token Job::stop_token() const {
  bus::JobData& job = data();
  return gateway_->engine().stop_token(job);
}

std::uint64_t Job::task_to_report() {
  const bus::TaskId id = data().task;
  std::atomic_ref(reported_).store(true, std::memory_order_relaxed);
  return id;
}

bool Job::complete(const Variables& result) {
  const bus::TaskId id = task_to_report();
  return gateway_->engine().report(id, {codec::Op::complete, bytes_unless_empty(result)});
}

bool Job::fail(Failure failure) {
  const bus::TaskId id = task_to_report();
  failure.error = codec::repair_utf8(failure.error);
  failure.code = codec::repair_utf8(failure.code);
  const Variables result = std::exchange(failure.variables, {});
  return gateway_->engine().report(
      id, {codec::Op::fail, bytes_unless_empty(result), std::make_unique<Failure>(std::move(failure))});
}

bool Job::release() {
  const bus::TaskId id = task_to_report();
  return gateway_->engine().report(id, {codec::Op::release});
}

bool Job::forfeit() {
  const bus::TaskId id = task_to_report();
  return gateway_->engine().report(id, {.op = codec::Op::release, .forfeited = true});
}

void Job::extend(std::chrono::milliseconds lease) {
  const bus::TaskId id = data().task;
  gateway_->engine().extend(id, lease);
}

void Job::progress(const Variables& value) {
  const bus::TaskId id = data().task;
  gateway_->engine().set_progress(id, value.view().msgpack());
}

std::future<Fate> Job::fate() {
  const bus::TaskId id = data().task;
  return gateway_->fate(id);
}

Gateway::Gateway(Connection connection)
    : callbacks_(bus::make_shared_at_home<bus::GatewayCallbacks>(std::move(connection))) {}

Gateway::~Gateway() {
  if (callbacks_->engine().in_forked_child()) return;
  callbacks_->engine().close_where_open(default_grace);
  wait();
  callbacks_->stop();
}

void Gateway::add_sidecar(std::string_view endpoint) {
  callbacks_->engine().add_sidecar(bus::Endpoint::parse_remote(endpoint));
}

void Gateway::remove_sidecar(std::string_view endpoint, std::chrono::milliseconds grace) {
  callbacks_->engine().remove_sidecar(bus::Endpoint::parse_remote(endpoint), grace);
}

void Gateway::discover(std::string_view name) { callbacks_->engine().discover(bus::Endpoint::parse_name(name)); }

std::string Gateway::add_worker(Worker worker, Handler handler) {
  if (!handler) throw std::invalid_argument("a worker needs a handler");
  return callbacks_->engine().add_worker(std::move(worker), std::make_shared<bus::SharedHandler>(std::move(handler)));
}

void Gateway::set_capacity(std::string_view worker_id, std::uint32_t capacity) {
  callbacks_->engine().set_capacity(worker_id, capacity);
}

void Gateway::remove_worker(std::string_view worker_id) { callbacks_->engine().remove_worker(worker_id); }

void Gateway::set_result_memory(std::size_t limit_bytes) { callbacks_->engine().set_result_memory(limit_bytes); }

void Gateway::close(std::chrono::milliseconds grace) {
  if (!callbacks_->engine().in_forked_child()) callbacks_->engine().close(grace);
}

void Gateway::wait() { callbacks_->engine().wait_until_closed(); }

}  // namespace jobstream
