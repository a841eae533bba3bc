#include "jobstream/gateway.hpp"

#include "bus/runtime/gateway_engine.hpp"

namespace jobstream {
namespace {

std::string_view bytes_unless_empty(const Variables& variables) {
  return variables.empty() ? "" : variables.view().msgpack();
}

}  // namespace

Job::Job(Job&& other) noexcept
    : engine_(std::move(other.engine_)), task_(std::exchange(other.task_, nullptr)), reported_(other.reported_) {}

Job& Job::operator=(Job&& other) noexcept {
  Job replaced(std::move(other));
  std::swap(engine_, replaced.engine_);
  std::swap(task_, replaced.task_);
  std::swap(reported_, replaced.reported_);
  return *this;
}

Job::~Job() {
  const bus::TaskRef owned(task_, false);
  if (owned && !reported_) engine_->drop(*owned);
}

bus::Task& Job::task() const {
  if (task_ == nullptr) throw std::logic_error("this Job has been moved from");
  return *task_;
}

const Key& Job::key() const { return task().key; }
std::string_view Job::job_type() const { return task().worker->registration.job_type; }
std::string_view Job::tenant() const { return task().tenant; }
std::string_view Job::broker() const { return task().broker; }
std::uint32_t Job::attempt() const { return task().attempt; }
Value Job::headers() const { return Value(task().headers, "headers"); }
Value Job::variables() const { return Value(task().variables, "variables"); }

std::stop_token Job::stop_token() const {
  bus::Task& held = task();
  return engine_->stop_token(held);
}

bus::Task& Job::task_to_report() {
  bus::Task& held = task();
  std::atomic_ref(reported_).store(true, std::memory_order_relaxed);
  return held;
}

bool Job::complete(const Variables& result) {
  bus::Task& held = task_to_report();
  return engine_->report(held, codec::Op::complete, bytes_unless_empty(result), nullptr);
}

bool Job::fail(Failure failure) {
  bus::Task& held = task_to_report();
  failure.error = codec::repair_utf8(failure.error);
  failure.code = codec::repair_utf8(failure.code);
  const Variables result = std::exchange(failure.variables, {});
  return engine_->report(held, codec::Op::fail, bytes_unless_empty(result),
                         std::make_unique<Failure>(std::move(failure)));
}

bool Job::release() {
  bus::Task& held = task_to_report();
  return engine_->report(held, codec::Op::release, {}, nullptr);
}

void Job::extend(std::chrono::milliseconds lease) {
  bus::Task& held = task();
  engine_->extend(held, lease);
}

Gateway::Gateway(Connection connection) : engine_(std::make_shared<bus::GatewayEngine>(std::move(connection))) {}

Gateway::~Gateway() {
  close();
  engine_->wait_until_closed();
  engine_->stop();
}

void Gateway::add_sidecar(std::string_view endpoint) { engine_->add_sidecar(bus::Endpoint::parse_remote(endpoint)); }

void Gateway::remove_sidecar(std::string_view endpoint, std::chrono::milliseconds grace) {
  engine_->remove_sidecar(bus::Endpoint::parse_remote(endpoint), grace);
}

std::string Gateway::add_worker(Worker worker, Handler handler) {
  return engine_->change_state(
      [&](bus::GatewayState& state) { return state.add_worker(std::move(worker), std::move(handler)); });
}

void Gateway::set_capacity(std::string_view worker_id, std::uint32_t capacity) {
  engine_->change_state(
      [&](bus::GatewayState& state) { state.set_capacity(worker_id, capacity, std::chrono::steady_clock::now()); });
}

void Gateway::remove_worker(std::string_view worker_id) {
  engine_->change_state([&](bus::GatewayState& state) { state.remove_worker(worker_id); });
}

void Gateway::close(std::chrono::milliseconds grace) { engine_->remove_sidecar(std::nullopt, grace); }

void Gateway::wait() { engine_->wait_until_closed(); }

}  // namespace jobstream
