#include "bus/runtime/gateway_engine.hpp"

namespace jobstream::bus {
namespace {

using Clock = std::chrono::steady_clock;

Instant deadline_after(Millis grace) { return Clock::now() + std::min(grace, codec::max_lease); }

}  // namespace

void GatewayEngine::start(Consumer consumer) {
  has_backlog_ = std::move(consumer.has_backlog);
  loop_.start([this](Instant now) { return turn(now); }, std::move(consumer.after_turn));
}

Instant GatewayEngine::turn(Instant now) {
  state_.advance(now);
  erase_finished_links(now);
  retry_added_sidecars(now);
  tell_of_ending();
  publish_events();
  return std::min(state_.next_due(), wanted_.next_retry_at());
}

void GatewayEngine::flush(Instant now) {
  state_.flush(now);
  loop_.wake_if_needed(publish_events() ? Instant() : state_.next_due());
}

GatewayEngine::Ending GatewayEngine::ending() {
  if (!state_.links().empty()) return Ending::none;
  return state_.is_closing() ? Ending::closed : failure_ ? Ending::given_up : Ending::none;
}

void GatewayEngine::tell_of_ending() {
  const Ending current = ending();
  if (std::exchange(told_ending_, current) == current || current == Ending::none) return;
  auto failure = current == Ending::given_up ? std::make_unique<Error>(*failure_) : nullptr;
  state_.tasks().events().emplace_back(GatewayEnded{std::move(failure)});
}

bool GatewayEngine::publish_events() {
  std::vector<GatewayEvent>& events = state_.tasks().events();
  // A notice goes first, so that the application hears of a session before it gets the session's jobs.
  auto place = events.begin();
  for (Notice& notice : loop_.take_notices())
    place = std::next(events.emplace(place, std::make_unique<Notice>(std::move(notice))));
  if (events.empty()) return false;
  events_.push(events);
  return true;
}

void GatewayEngine::erase_finished_links(Instant now) {
  auto& links = state_.links();
  for (auto next = links.begin(); next != links.end();) {
    const SidecarLink& link = *next++;
    has_had_session_ = has_had_session_ || link.sessions_opened() > 0;
    if (!link.is_over()) continue;
    if (link.last_notice().kind == Notice::Kind::failed) {
      wanted_.on_given_up(link.endpoint(), now);
      if (links.size() == 1 && should_give_up()) {
        failure_ = error_of(link);
        wanted_.remove_refusing();
      }
    }
    loop_.forget(link);
    state_.erase_link(link);
  }
}

void GatewayEngine::retry_added_sidecars(Instant now) {
  for (const std::string& endpoint : wanted_.take_due_retries(now)) {
    if (!state_.is_closing()) open_link(Endpoint::parse_remote(endpoint));
  }
}

bool GatewayEngine::should_give_up() const {
  // A name may yet list other sidecars. But if none of them has ever let the gateway in, its settings are wrong.
  return !state_.is_closing() && (!wanted_.has_names() || (!has_had_session_ && !wanted_.has_empty_name()));
}

void GatewayEngine::add_sidecar(const Endpoint& endpoint) {
  const auto lock = loop_.lock();
  if (state_.is_closing()) throw Error("closed", "the gateway has been closed");
  wanted_.add(endpoint.to_string());
  open_link(endpoint);
}

void GatewayEngine::remove_sidecar(const Endpoint& endpoint, Millis grace) {
  const auto lock = loop_.lock();
  const std::string text = endpoint.to_string();
  wanted_.remove(text);
  if (!wanted_.is_listed(text)) close_link(text, deadline_after(grace));
}

void GatewayEngine::discover(const Endpoint& name) {
  const auto lock = loop_.lock();
  if (state_.is_closing()) throw Error("closed", "the gateway has been closed");
  if (!wanted_.add_name(name.to_string())) return;
  failure_.reset();
  name_watchers_.emplace_back(name, [this, name](const NameAnswer& answer) { on_name_answer(name, answer); });
}

void GatewayEngine::on_name_answer(const Endpoint& name, const NameAnswer& answer) {
  const auto lock = loop_.lock();
  if (state_.is_closing()) return;
  const std::string text = name.to_string();
  if (std::exchange(name_problems_[text], answer.problem) != answer.problem && !answer.problem.empty())
    loop_.add_notice({Notice::Kind::disconnected, text, "unreachable", answer.problem});
  if (answer.failed) return;
  // Without a deadline, because a sidecar that has left the name may be alive, and waiting for its running jobs.
  for (const std::string& address : wanted_.set_addresses(text, answer.addresses)) close_link(address, never);
  for (const Endpoint& address : answer.addresses) {
    if (wanted_.may_try(address.to_string(), Clock::now())) open_link(address);
  }
}

void GatewayEngine::open_link(const Endpoint& endpoint) {
  const std::string text = endpoint.to_string();
  const bool discovered = !wanted_.is_added(text);
  failure_.reset();
  told_ending_ = Ending::none;
  loop_.wake();
  for (SidecarLink& link : state_.links()) {
    if (link.endpoint() != text || link.is_over()) continue;
    if (link.reopen()) return link.set_discovered(discovered);
    // Two sessions of one name would replace each other. The new one takes over from here.
    link.close(Clock::now());
  }
  const auto make_link = [this](Session::Setup setup) -> SidecarLink& { return state_.add_link(std::move(setup)); };
  loop_.connect(endpoint, make_link).set_discovered(discovered);
}

void GatewayEngine::close_link(const std::string& endpoint, Instant deadline) {
  for (SidecarLink& link : state_.links()) {
    if (link.endpoint() == endpoint) link.close(deadline);
  }
  loop_.wake();
}

void GatewayEngine::close(Millis grace) {
  const auto lock = loop_.lock();
  state_.close(deadline_after(grace));
  loop_.wake();
}

void GatewayEngine::close_where_open(Millis grace) {
  const auto lock = loop_.lock();
  state_.close(never);
  for (SidecarLink& link : state_.links()) {
    if (!link.has_close_deadline()) link.close(deadline_after(grace));
  }
  loop_.wake();
}

void GatewayEngine::stop() {
  // Without the lock, since a watcher waits for its callback, which takes it.
  name_watchers_.clear();
  loop_.stop();
}

void GatewayEngine::wait_until_closed() {
  auto lock = loop_.lock();
  loop_.changed().wait(lock, [this] { return ending() != Ending::none; });
  if (!state_.is_closing()) throw Error(*failure_);
}

std::string GatewayEngine::add_worker(Worker worker, const WorkerContext& context) {
  const auto lock = loop_.lock();
  loop_.wake();
  return state_.add_worker(std::move(worker), context);
}

void GatewayEngine::set_capacity(std::string_view worker_id, std::uint32_t capacity) {
  const auto lock = loop_.lock();
  loop_.wake();
  state_.set_capacity(worker_id, capacity, Clock::now());
}

void GatewayEngine::set_result_memory(std::size_t limit_bytes) {
  if (limit_bytes == 0) throw std::invalid_argument("the result memory must be at least 1 byte");
  const auto lock = loop_.lock();
  loop_.wake();
  state_.set_result_memory(limit_bytes);
}

WorkerContext GatewayEngine::remove_worker(std::string_view worker_id) {
  const auto lock = loop_.lock();
  loop_.wake();
  return state_.remove_worker(worker_id, Clock::now());
}

std::vector<WorkerContext> GatewayEngine::take_all_contexts() {
  const auto lock = loop_.lock();
  return state_.workers().take_all_contexts();
}

bool GatewayEngine::report(TaskId id, TaskReport report) {
  const auto lock = loop_.lock();
  Task* task = state_.find_running(id);
  if (task == nullptr) return false;
  // With more handlers about to run, the report waits to share a request with theirs. The I/O thread sends it if they
  // turn out slow. The clock is read only if a queued task may start now, or a request go out.
  const bool may_wait = has_backlog() && task->worker->slots->queue.empty() &&
                        (task->sidecar == nullptr || task->sidecar->unsent_report_bytes < codec::batch_bytes);
  const Instant now = may_wait ? Instant() : Clock::now();
  state_.tasks().report(*task, std::move(report), now);
  may_wait ? loop_.turn_soon() : flush(now);
  return true;
}

void GatewayEngine::report_each(std::size_t count, const std::function<ListedReport(std::size_t)>& next) {
  const auto lock = loop_.lock();
  const Instant now = Clock::now();
  try {
    for (std::size_t index = 0; index < count; ++index) {
      ListedReport listed = next(index);
      Task* task = state_.find_running(listed.task);
      if (task == nullptr) continue;
      if (listed.wants_fate) TaskTable::listen_for_fate(*task);
      state_.tasks().report(*task, std::move(listed.report), now);
    }
  } catch (...) {
    flush(now);
    throw;
  }
  flush(now);
}

void GatewayEngine::extend(TaskId id, Millis lease) {
  if (lease < Millis(1) || lease > codec::max_lease) throw std::invalid_argument("lease must be from 1 ms to 365 days");
  const auto lock = loop_.lock();
  Task* task = state_.find_running(id);
  if (task == nullptr) return;
  TaskTable::extend(*task, lease, Clock::now());
  loop_.wake();
}

void GatewayEngine::set_progress(TaskId id, std::string_view value) {
  if (!codec::is_progress(value)) {
    throw std::invalid_argument("progress must be " + std::string(codec::progress_rule) + "; this is " +
                                std::to_string(value.size()) + " bytes");
  }
  const auto lock = loop_.lock();
  Task* task = state_.find_running(id);
  if (task != nullptr && TaskTable::set_progress(*task, value)) flush(Clock::now());
}

bool GatewayEngine::listen_for_fate(TaskId id, const std::function<void()>& prepare) {
  const auto lock = loop_.lock();
  Task* task = state_.find_running(id);
  if (task == nullptr) return false;
  prepare();
  TaskTable::listen_for_fate(*task);
  return true;
}

std::size_t GatewayEngine::max_result_bytes(TaskId id) {
  const auto lock = loop_.lock();
  const Task* task = state_.find_running(id);
  for (const SidecarLink& link : state_.links()) {
    if (task != nullptr && task->sidecar == &link.tasks() && link.sessions_opened() > 0)
      return link.welcome().max_job_bytes;
  }
  // The task is between sidecars, or its result no longer counts.
  constexpr std::size_t usual_max_job_bytes = 4 * mebibyte;
  return usual_max_job_bytes;
}

std::stop_token GatewayEngine::stop_token(JobData& job) {
  const auto lock = loop_.lock();
  if (!job.stop.stop_possible()) {
    job.stop = std::stop_source();
    Task* task = state_.tasks().find(job.task);
    if (task != nullptr) TaskTable::set_stop_source(*task, job.stop);
    // No one has the token yet, so this runs no callback.
    if (task != nullptr && task->revoked) job.stop.request_stop();
  }
  return job.stop.get_token();
}

}  // namespace jobstream::bus
