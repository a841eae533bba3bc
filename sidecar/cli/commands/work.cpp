#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <condition_variable>
#include <set>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/limits.hpp"
#include "codec/base/units.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/signals.hpp"
#include "sidecar/cli/terminal.hpp"
#include "sidecar/runner/command/command_runner.hpp"
#include "sidecar/runner/http/http_runner.hpp"
#include "sidecar/runner/resources.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;

struct WorkOptions {
  SidecarOptions sidecars;
  Connection connection;
  // Another program's work is costly to repeat, so a job is held for longer than the library's default.
  Worker worker{.job_type = "", .properties = {.reclaim = 250ms}, .auto_extend = true};
  std::vector<std::string> job_types;
  /// Zero leaves the choice to choose_capacity().
  std::size_t capacity = 0;
  Millis timeout{};
  std::size_t result_memory_bytes = Gateway::default_result_memory_bytes;
  Millis grace = std::chrono::days(1);
  std::vector<std::string> command;
  runner::Service service;
};

std::vector<std::string> split_variable_names(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    for (const auto name : absl::StrSplit(list, ',')) check_label(names.emplace_back(absl::StripAsciiWhitespace(name)));
  }
  return names;
}

void require_one_target(const WorkOptions& options) {
  if (options.command.empty() && options.service.url.empty()) throw CLI::RequiredError("--url or COMMAND");
  if (!options.command.empty() && !options.service.url.empty())
    throw std::invalid_argument("--url excludes a command; give one or the other");
}

/// The capacity that was asked for, or else the runner's usual one.
std::uint32_t choose_capacity(const WorkOptions& options) {
  constexpr std::size_t other_descriptors = 32;
  const bool runs_commands = options.service.url.empty();
  const std::size_t descriptors_per_job =
      runs_commands ? runner::CommandRunner::descriptors_per_job : runner::HttpRunner::descriptors_per_job;
  const std::size_t usual = runs_commands ? runner::usable_processors() : runner::HttpRunner::default_capacity;
  const auto limit = static_cast<std::size_t>(bus::descriptor_limit());
  const std::size_t most = (limit - std::min(limit, other_descriptors)) / descriptors_per_job;
  const std::size_t capacity =
      options.capacity > 0 ? options.capacity : std::max<std::size_t>(std::min(usual, most), 1);
  if (capacity <= most) return static_cast<std::uint32_t>(capacity);
  throw std::invalid_argument(fmt::format(
      "--capacity {} needs {} descriptors, and the hard limit on open files is {}; raise that, or lower the capacity",
      capacity, capacity * descriptors_per_job + other_descriptors, limit));
}

std::unique_ptr<runner::Runner> make_runner(const WorkOptions& options, std::function<void(bool)> set_paused) {
  runner::Runner::Options common{options.timeout, print_remark, std::move(set_paused)};
  if (options.service.url.empty()) return std::make_unique<runner::CommandRunner>(options.command, std::move(common));
  return std::make_unique<runner::HttpRunner>(options.service, std::move(common));
}

/// Once `begin` fires, lets the running jobs finish, until the grace is over or `hurry` fires. The gateway has no
/// deadline of its own meanwhile, because it would give a job back while that job's command is still ending.
void shut_down(const std::stop_token& hurry, std::stop_source begin, Millis grace, Gateway& gateway,
               runner::Runner& runner) {
  constexpr Millis last_reports_timeout = 500ms;
  const std::stop_callback on_hurry(hurry, [&begin] { begin.request_stop(); });
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  sleeper.wait(lock, begin.get_token(), [] { return false; });
  gateway.close(Millis::max());
  sleeper.wait_for(lock, hurry, grace, [] { return false; });
  runner.stop_jobs();
  gateway.close(last_reports_timeout);
}

int work(WorkOptions options) {
  require_one_target(options);
  reserve_signals();
  const std::uint32_t capacity = choose_capacity(options);
  std::atomic<Gateway*> running = nullptr;
  const std::string first_worker = "worker-1";
  const std::unique_ptr<runner::Runner> runner = make_runner(
      options, [&](bool is_paused) { running.load()->set_capacity(first_worker, is_paused ? 0 : capacity); });

  // A sidecar that refuses the session or our workers for good will send no jobs. Once all have, there is nothing to
  // do, unless a name may bring others.
  const std::vector<std::string> endpoints = options.sidecars.endpoints();
  std::set<std::string> refusing_sidecars;
  std::atomic<bool> has_failed = false;
  options.connection.on_notice = [&](const Notice& notice) {
    print_notice(notice);
    if (notice.code == "results_dropped") has_failed = true;
    if (!options.sidecars.discover.empty() || notice.code == "limit_exceeded" || notice.code == "unsupported") return;
    if (notice.kind == Notice::Kind::connected) refusing_sidecars.erase(notice.endpoint);
    if (notice.kind == Notice::Kind::refused || notice.kind == Notice::Kind::failed)
      refusing_sidecars.insert(notice.endpoint);
    if (refusing_sidecars.size() == endpoints.size() && !has_failed.exchange(true)) running.load()->close(0s);
  };
  Gateway gateway(options.connection);
  running = &gateway;
  gateway.set_result_memory(options.result_memory_bytes);
  options.worker.id = first_worker;
  options.worker.capacity = 0;
  for (const std::string& job_type : options.job_types) {
    options.worker.job_type = job_type;
    gateway.add_worker(options.worker, [&runner](Job job) { runner->run(std::move(job)); });
    options.worker.id.clear();
    options.worker.shares_capacity_with = first_worker;
  }
  runner->start();
  // The runner must be done with the gateway before that goes, also if something throws.
  const absl::Cleanup stop_runner = [&runner] { runner->stop_jobs(); };
  for (const std::string& name : options.sidecars.discover) gateway.discover(name);
  for (const std::string& endpoint : endpoints) gateway.add_sidecar(endpoint);

  // The thread starts now, since commands may have used up the limit on processes by the time that it is needed.
  std::stop_source begin_shutdown;
  std::jthread shutdown(shut_down, begin_shutdown, options.grace, std::ref(gateway), std::ref(*runner));
  const SignalWatcher signals([&](int signal, int count) {
    if (count > 2) exit_by(signal);
    runner->begin_shutdown();
    print_remark(count == 1 ? "finishing the running jobs; a second signal stops them" : "stopping the running jobs");
    if (count == 1) begin_shutdown.request_stop();
    if (count == 2) shutdown.request_stop();
  });
  try {
    gateway.wait();
  } catch (const Error&) {
    has_failed = true;  // on_notice has printed the cause
  }
  // A handler that waits out a pause would hold up the gateway's destructor.
  runner->begin_shutdown();
  return has_failed ? exit_failure : 0;
}

void add_service_options(CLI::App& command, runner::Service& service) {
  CLI::Option* url =
      add_text(command, "--url", "URL", "Post each job to this web service, instead of running a command", service.url,
               runner::origin_of);
  add_text(command, "--unix-socket", "FILE", "Reach the service through this socket, whatever the URL's host is",
           service.unix_socket)
      ->needs(url);
  add_list(command, "--header", "HEADER", "A header for every request, as 'Name: value'", service.headers,
           runner::CommonHeaders::parse)
      ->needs(url);
  add_values(command, "--header-file", "FILE", "A file with one such header a line, which is read again as it changes",
             [&service](const std::vector<std::string>& paths) { service.header_files = paths; })
      ->needs(url);
  add_text(command, "--ca-file", "FILE", "The authorities that vouch for an https service, instead of the system's",
           service.ca_file)
      ->needs(url);
  CLI::Option* certificate =
      add_text(command, "--client-cert", "FILE", "A certificate to show an https service", service.client_cert_file)
          ->needs(url);
  add_text(command, "--client-key", "FILE", "Its private key, unless that is in the same file", service.client_key_file)
      ->needs(certificate);
}

}  // namespace

Command add_work_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("work", "Run a command for each job, or post it to a web service");
  const auto options = std::make_shared<WorkOptions>();
  Properties& properties = options->worker.properties;
  add_sidecar_options(command, options->sidecars);
  add_list(command, "--type", "TYPE", "The job type", options->job_types, check_label)->required();
  add_service_options(command, options->service);
  add_count(command, "--capacity",
            fmt::format("The most jobs at once, for all types and sidecars together; with --url, {} unless it is given",
                        runner::HttpRunner::default_capacity),
            options->capacity, 1, codec::max_slots)
      ->default_str("one for each processor");
  add_duration(command, "--timeout", "Stop a command or a request that runs for longer, and fail its job",
               options->timeout, 0ms, codec::max_lease)
      ->default_str("none");
  add_duration(command, "--lease", "Each job's lease, which is extended while the job runs", properties.lease, 1ms,
               codec::max_lease);
  add_values(command, "--fetch", "A,B", "Take only these variables",
             [&properties](const auto& lists) { properties.fetch_variables = split_variable_names(lists); });
  add_list(command, "--tenant", "TENANT", "Serve this tenant instead of the default one", properties.tenants,
           check_label);
  add_switch(command, "--all-tenants", "Serve every tenant, in turns", properties.all_tenants)->excludes("--tenant");
  add_duration(command, "--reclaim",
               "How long running jobs wait for this gateway when its session breaks, or it is killed",
               properties.reclaim, 0ms, codec::max_reclaim)
      ->default_str("as long as each had run, from 250ms to twice the session timeout");
  add_size(command, "--result-memory", "The memory for results that their brokers have not confirmed",
           options->result_memory_bytes, kibibyte, mebibyte * mebibyte);
  add_duration(command, "--grace", "How long SIGTERM waits for running jobs", options->grace, 0ms, codec::max_lease);
  add_text(command, "--worker-name", "TEXT", "A name to show with each activation", properties.worker_name,
           check_label);
  // CLI11 sees the program only if it comes before `--`, so require_one_target() checks that there is one.
  add_value(command, "COMMAND", "",
            "After --, the program and its arguments. It gets the variables as JSON on stdin (required without --url)",
            [&words = options->command](const std::string& word) { words.insert(words.begin(), word); });
  add_session_options(command, options->connection, "The gateway's name, instead of one unique to this process");
  const auto run = [&command, options] {
    options->worker.reclaim_grows = command.count("--reclaim") == 0;
    return work(*options);
  };
  return {command, "jobstream work --connect 127.0.0.1:5570 --type checksum --capacity 4 -- sha256sum", run,
          &options->command};
}

}  // namespace jobstream::cli
