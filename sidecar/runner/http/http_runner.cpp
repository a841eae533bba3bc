#include "sidecar/runner/http/http_runner.hpp"

#include <absl/strings/ascii.h>

#include "codec/base/limits.hpp"
#include "codec/base/text.hpp"
#include "sidecar/runner/http/job_headers.hpp"

namespace jobstream::runner {
namespace {

/// How long a socket is watched for the service's reaction.
constexpr Millis settling_time{50};

bool means_busy(long status) { return status == 429 || status == 503; }

Failure failure_of_response(HttpConnection& connection, std::size_t max_result_bytes) {
  const std::string status = std::to_string(connection.status());
  std::string body = codec::repair_utf8(connection.take_body());
  absl::StripAsciiWhitespace(&body);
  // A failure that is too large for the sidecar would lose its code as well.
  const std::string_view start = codec::truncate_utf8(body, std::min(max_error_bytes, max_result_bytes / 2));
  Failure failure{.error = start.empty() ? "the service answered with status " + status : std::string(start),
                  .code = "http_" + status};
  if (const auto pause = connection.retry_after(); pause.count() > 0)
    failure.retry_after = std::min(pause, std::chrono::floor<std::chrono::seconds>(codec::max_lease));
  return failure;
}

}  // namespace

HttpRunner::HttpRunner(Service service, Options options)
    : Runner(std::move(options)),
      service_(std::move(service)),
      availability_(checked_name_of(service_), this->options().log, std::random_device()()),
      common_headers_(service_,
                      [this](std::string_view warning) { this->options().log("warning: " + std::string(warning)); }) {}

void HttpRunner::start() { thread_ = std::thread(&HttpRunner::serve, this); }

/// A handler that did more, such as writing a large job's JSON, would make the gateway start threads for it.
void HttpRunner::run(Job job) {
  std::unique_lock lock(mutex_);
  if (inbox_.must_stop) {
    lock.unlock();
    job.release();
    return;
  }
  inbox_.jobs.push_back(std::move(job));
  const bool is_first = inbox_.jobs.size() == 1;
  lock.unlock();
  if (is_first) loop_.wake();
}

void HttpRunner::begin_shutdown() {
  const std::lock_guard lock(mutex_);
  inbox_.shutdown_at = std::min(inbox_.shutdown_at, std::chrono::steady_clock::now());
}

void HttpRunner::stop_jobs() {
  {
    const std::lock_guard lock(mutex_);
    inbox_.must_stop = true;
  }
  loop_.wake();
  std::call_once(joined_, [this] {
    if (thread_.joinable()) thread_.join();
  });
}

void HttpRunner::serve() {
  while (read_inbox()) {
    run_deferred(now_);
    update_pause();
    if (!probe_ && availability_.needs_probe(now_)) start_probe();
    loop_.turn(std::min(availability_.next_due(now_), deferred_.empty() ? never : deferred_.begin()->first));
    now_ = std::chrono::steady_clock::now();
    while (const auto finished = loop_.take_finished()) {
      auto* call = static_cast<Call*>(finished->owner);
      call != nullptr ? on_finished(*call, finished->code) : on_probe_finished(finished->code);
    }
  }
  close_calls(false);
  run_deferred(never);
  if (probe_) loop_.remove(probe_->handle());
}

bool HttpRunner::read_inbox() {
  std::unique_lock lock(mutex_);
  arrivals_.swap(inbox_.jobs);
  shutdown_at_ = inbox_.shutdown_at;
  const bool has_revocations = std::exchange(inbox_.has_revocations, false);
  const bool must_stop = inbox_.must_stop;
  lock.unlock();
  now_ = std::chrono::steady_clock::now();
  for (Job& job : arrivals_) {
    // It was on its way when the worker paused.
    if (must_stop || !availability_.takes_jobs(now_)) {
      job.release();
    } else {
      send(std::move(job));
    }
  }
  arrivals_.clear();
  if (has_revocations) close_calls(true);
  return !must_stop;
}

/// Call it before a job goes back, or that could come right here again.
void HttpRunner::update_pause() {
  const bool must_pause = !availability_.takes_jobs(now_);
  if (std::exchange(is_paused_, must_pause) != must_pause) options().set_paused(must_pause);
}

void HttpRunner::defer(Millis delay, std::function<void()> step) { deferred_.emplace(now_ + delay, std::move(step)); }

void HttpRunner::run_deferred(Instant due_by) {
  while (!deferred_.empty() && deferred_.begin()->first <= due_by) deferred_.extract(deferred_.begin()).mapped()();
}

// A job's request.

void HttpRunner::send(Job job) {
  Call& call = calls_.emplace_front(std::move(job));
  call.place = calls_.begin();
  try {
    call.request.headers.add(common_headers_.current(now_));
    add_job_headers(call.job, call.request.headers);
    call.request.body = call.job.variables().to_json();
  } catch (const std::logic_error& error) {
    return report(Failure{.error = error.what(), .code = "cannot_run"}, take_job(call));
  }
  warn_of_json_loss(call.job);
  call.request.max_result_bytes = call.job.max_result_bytes();
  call.revoked = call.job.stop_token();
  call.on_revoked.emplace(call.revoked, [this] {
    const std::lock_guard lock(mutex_);
    inbox_.has_revocations = true;
    loop_.wake();
  });
  call.connection = connection_for(call.job);
  call.connection->prepare_post(call.request);
  loop_.add(call.connection->handle(), &call);
}

/// A request that breaks on a kept-alive connection may go back for free. So that this happens only once to a job,
/// each later attempt gets a new connection, which the service cannot have closed as idle.
std::unique_ptr<HttpConnection> HttpRunner::connection_for(const Job& job) {
  std::unique_ptr<HttpConnection> connection;
  if (!idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  if (connection && job.attempt() == 1) return connection;
  return std::make_unique<HttpConnection>(service_, options().timeout);
}

/// Revocations are rare and come in batches, so one walk for each batch is enough.
void HttpRunner::close_calls(bool only_revoked) {
  for (auto next = calls_.begin(); next != calls_.end();) {
    Call& call = *next++;
    if (!call.is_transferring || (only_revoked && !call.revoked.stop_requested())) continue;
    loop_.remove(call.connection->handle());
    log(call.job, "is no longer this worker's, and its request was closed");
    take_job(call).release();
  }
}

void HttpRunner::on_finished(Call& call, CURLcode code) {
  using Ending = HttpConnection::Ending;
  HttpConnection& connection = *call.connection;
  loop_.remove(connection.handle());
  call.is_transferring = false;
  switch (connection.ending(code)) {
    case Ending::answered: return on_answered(call);
    case Ending::broken: return on_broken(call, connection.problem(code));
    case Ending::timed_out:
      return report(Failure{.error = "the service took longer than --timeout", .code = "timeout"}, take_job(call));
    case Ending::too_large: {
      Failure failure{.error = "the response's body is over the sidecar's limit of " +
                               std::to_string(call.request.max_result_bytes) + " bytes (--max-job-bytes)",
                      .code = "result_too_large"};
      return report(std::move(failure), take_job(call));
    }
    case Ending::unreachable:
      availability_.on_unreachable(code, connection.problem(code), now_);
      update_pause();
      take_job(call).release();
  }
}

void HttpRunner::on_answered(Call& call) {
  HttpConnection& connection = *idle_.emplace_back(std::move(call.connection));
  const long status = connection.status();
  if (means_busy(status)) {
    availability_.on_busy(status, connection.retry_after(), now_);
    update_pause();
    take_job(call).release();
    return;
  }
  availability_.on_answered();
  if (!is_success(status)) {
    Failure failure = failure_of_response(connection, call.request.max_result_bytes);
    return status >= 500 ? on_server_error(call, std::move(failure)) : report(std::move(failure), take_job(call));
  }
  Variables result = variables_of(connection.take_body(), [&](std::string_view warning) { warn(call.job, warning); });
  report(std::move(result), take_job(call));
}

/// Some servers answer 500 to the requests that their own stop signal cuts short.
void HttpRunner::on_server_error(Call& call, Failure failure) {
  defer(trapped_signal_lead, [this, &call, failure = std::move(failure), failed_at = now_] {
    if (shutdown_at_ == never || failed_at > shutdown_at_ + signal_spread) return report(failure, take_job(call));
    release_for_shutdown(call);
  });
}

void HttpRunner::on_broken(Call& call, const std::string& problem) {
  availability_.on_broken(now_);
  defer(settling_time, [this, &call, problem] {
    if (shutdown_at_ != never) {
      release_for_shutdown(call);
    } else if (call.connection->may_be_unread()) {
      log(call.job, "goes back to its queue, because the service closed its kept-alive connection");
      take_job(call).release();
    } else {
      log(call.job, "loses attempt " + std::to_string(call.job.attempt()) + ", because its request broke: " + problem);
      take_job(call).forfeit();
    }
  });
}

void HttpRunner::release_for_shutdown(Call& call) {
  log(call.job, "goes back to its queue, because the service was stopped along with this worker");
  take_job(call).release();
}

Job HttpRunner::take_job(Call& call) {
  Job job = std::move(call.job);
  calls_.erase(call.place);
  return job;
}

// Finding out whether the service is up, without a job.

void HttpRunner::start_probe() {
  probe_ = std::make_unique<HttpConnection>(service_, Millis(0));
  probe_->prepare_probe();
  loop_.add(probe_->handle(), nullptr);
}

void HttpRunner::on_probe_finished(CURLcode code) {
  // A port mapping takes a connection and then drops it, and so does TLS 1.3 if it refuses the client's certificate.
  defer(code == CURLE_OK ? settling_time : Millis(0), [this, code] {
    if (code != CURLE_OK) {
      availability_.on_unreachable(code, probe_->problem(code), now_);
    } else if (probe_->was_hung_up_on()) {
      availability_.on_unreachable(CURLE_GOT_NOTHING, "it closes each connection at once", now_);
    } else {
      availability_.on_reachable();
    }
    loop_.remove(probe_->handle());
    probe_.reset();
  });
}

}  // namespace jobstream::runner
