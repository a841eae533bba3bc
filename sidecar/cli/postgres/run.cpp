#include <unistd.h>

#include <thread>

#include "codec/base/limits.hpp"
#include "sidecar/activator/postgres/pod.hpp"
#include "sidecar/activator/postgres/routes.hpp"
#include "sidecar/cli/monitoring.hpp"
#include "sidecar/cli/postgres/commands.hpp"
#include "sidecar/cli/signals.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;

struct RunOptions {
  postgres::Options pod;
  std::optional<bus::Endpoint> http;
  LogOptions log;
};

std::string default_pod_name() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  return fmt::format("{}-{}", host.data(), getpid());
}

/// Nothing is lost by not waiting: gateways keep the results that are not stored, and the lease ends by itself.
void exit_if_stopping_is_slow() {
  std::thread([] {
    constexpr auto patience = 4s;
    std::this_thread::sleep_for(patience);
    log::write(log::Level::warn, "the database or the sidecar has not answered for {} s; exiting", patience.count());
    flush_remarks();
    std::_Exit(0);
  }).detach();
}

int run(const RunOptions& options) {
  if (options.pod.retry.delay > options.pod.retry.max_delay)
    throw std::invalid_argument("--retry-delay must not be longer than --max-retry-delay");
  reserve_signals();
  start_log(options.log);
  postgres::Status status;
  postgres::StopFlag stop;
  const SignalWatcher signals([&stop](int signal, int count) {
    if (count > 1) exit_by(signal);
    log::write(log::Level::info, "stopping");
    stop.set();
    exit_if_stopping_is_slow();
  });
  try {
    std::optional<server::HttpServer> http;
    if (options.http) http.emplace(*options.http, [&status](std::string_view path) { return respond(status, path); });
    log::write(log::Level::info, "jobstream-postgres {} is starting as {}{}", JOBSTREAM_VERSION,
               options.pod.connection.name, http ? ", with HTTP on " + http->address().host_and_port() : "");
    postgres::run_pod(options.pod, status, stop);
    return 0;
  } catch (const std::exception& error) {
    print_log_line(log::format_line(log::Level::error, error.what()));
    return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? exit_bad_input : exit_failure;
  }
}

}  // namespace

Command add_run_command(CLI::App& program) {
  CLI::App& command =
      *program.add_subcommand("run", "Offer the database's jobs to a sidecar, and store their outcomes");
  const auto options = std::make_shared<RunOptions>();
  postgres::Options& pod = options->pod;
  pod.endpoint = default_command_endpoint;
  pod.connection.name = default_pod_name();
  constexpr Millis century = std::chrono::days(36'500);
  add_database_option(command, pod.database_url);
  add_text(command, "--connect", "ENDPOINT", "The sidecar's command socket", pod.endpoint, check_remote_endpoint);
  add_session_options(command, pod.connection, "What jobstream.activators calls this pod");
  command.get_option("--name")->default_str("the host's name and the process ID");
  add_duration(command, "--retention", "How long finished jobs are kept; with 0s, not at all", pod.retention, 0ms,
               century);
  add_duration(command, "--retry-delay",
               "The longest pause after a job's first failure; it doubles with each further one", pod.retry.delay, 0ms,
               codec::max_pause);
  add_duration(command, "--max-retry-delay", "Where that doubling ends", pod.retry.max_delay, 0ms, codec::max_pause);
  add_duration(command, "--poll-interval", "How often to look for due jobs when no notification comes",
               pod.poll_interval, 1ms, 1min);
  add_duration(command, "--partition-lease", "How long a silent pod keeps its partitions", pod.partition_lease, 500ms,
               10min);
  add_duration(command, "--join-delay",
               "How long a new pod leaves the partitions to others, so that gateways can find its sidecar first",
               pod.join_delay, 0ms, 1h);
  add_size(command, "--job-memory", "The memory for jobs that are read ahead", pod.job_memory_bytes, mebibyte,
           mebibyte * mebibyte);
  add_value(command, "--http", "HOST:PORT", "Serve metrics and probes here",
            [options](const std::string& value) { options->http = parse_http_address(value); });
  add_log_options(command, options->log);
  return {command, "jobstream-postgres run --database postgresql://app@127.0.0.1/app --connect 127.0.0.1:5570",
          [options] { return run(*options); }};
}

}  // namespace jobstream::cli
