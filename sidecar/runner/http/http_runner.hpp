#pragma once

#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "sidecar/runner/http/availability.hpp"
#include "sidecar/runner/http/common_headers.hpp"
#include "sidecar/runner/http/connection.hpp"
#include "sidecar/runner/http/transfer_loop.hpp"
#include "sidecar/runner/runner.hpp"

namespace jobstream::runner {

/// Posts each job to a web service. One thread makes all the requests, and the handler only passes jobs to it.
class HttpRunner : public Runner {
 public:
  /// While it connects, a request has the two ends of its name lookup, or a socket for each of IPv4 and IPv6.
  static constexpr std::size_t descriptors_per_job = 2;
  static constexpr std::size_t default_capacity = 16;

  /// Throws std::invalid_argument if the service's settings or files are bad.
  HttpRunner(Service service, Options options);
  ~HttpRunner() override { HttpRunner::stop_jobs(); }

  void start() override;
  void run(Job job) override;
  void begin_shutdown() override;
  void stop_jobs() override;

 private:
  /// A job, from its request until its report.
  struct Call {
    explicit Call(Job given) : job(std::move(given)) {}

    Job job;
    HttpRequest request;
    std::unique_ptr<HttpConnection> connection;
    std::list<Call>::iterator place;
    /// Otherwise it waits for a deferred step.
    bool is_transferring = true;
    std::stop_token revoked;
    std::optional<std::stop_callback<std::function<void()>>> on_revoked;
  };

  /// What other threads leave for the runner's own.
  struct Inbox {
    std::vector<Job> jobs;
    bool has_revocations = false;
    bool must_stop = false;
    Instant shutdown_at = never;
  };

  // The rest runs on the runner's thread.
  void serve();
  /// Returns false once the runner is to stop.
  bool read_inbox();
  void update_pause();
  /// Calls `step` after `delay`, or sooner if the runner stops.
  void defer(Millis delay, std::function<void()> step);
  void run_deferred(Instant due_by);

  void send(Job job);
  std::unique_ptr<HttpConnection> connection_for(const Job& job);
  void close_calls(bool only_revoked);
  void on_finished(Call& call, CURLcode code);
  void on_answered(Call& call);
  void on_server_error(Call& call, Failure failure);
  void on_broken(Call& call, const std::string& problem);
  void release_for_shutdown(Call& call);
  /// Ends the call, and its connection if it still has one.
  Job take_job(Call& call);

  void start_probe();
  void on_probe_finished(CURLcode code);

  const Service service_;
  Availability availability_;
  CommonHeaders common_headers_;
  TransferLoop loop_;

  Instant now_;
  Instant shutdown_at_ = never;
  bool is_paused_ = true;
  std::vector<Job> arrivals_;
  std::list<Call> calls_;
  std::multimap<Instant, std::function<void()>> deferred_;
  /// The last is used first, so that a light load keeps few connections alive.
  std::vector<std::unique_ptr<HttpConnection>> idle_;
  std::unique_ptr<HttpConnection> probe_;

  std::mutex mutex_;
  Inbox inbox_;
  std::once_flag joined_;
  std::thread thread_;
};

}  // namespace jobstream::runner
