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
#include "sidecar/runner/job_runner.hpp"
#include "sidecar/runner/resources.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;

struct WorkOptions {
  SidecarOptions sidecars;
  Connection connection;
  // A command is costly to repeat, so its job is held for longer than the library's default.
  Worker worker{.job_type = "", .properties = {.reclaim = 250ms}, .auto_extend = true};
  std::vector<std::string> job_types;
  /// Zero leaves the choice to choose_capacity().
  std::size_t capacity = 0;
  Millis timeout{};
  std::size_t result_memory_bytes = Gateway::default_result_memory_bytes;
  Millis grace = std::chrono::days(1);
  std::vector<std::string> command;
};

std::vector<std::string> split_variable_names(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    for (const auto name : absl::StrSplit(list, ',')) check_label(names.emplace_back(absl::StripAsciiWhitespace(name)));
  }
  return names;
}

/// The capacity that was asked for, or one for each processor.
std::uint32_t choose_capacity(std::size_t asked) {
  constexpr std::size_t other_descriptors = 32;
  const auto limit = static_cast<std::size_t>(bus::descriptor_limit());
  const std::size_t most = (limit - std::min(limit, other_descriptors)) / runner::JobRunner::descriptors_per_command;
  const std::size_t capacity =
      asked > 0 ? asked : std::max<std::size_t>(std::min(runner::usable_processors(), most), 1);
  if (capacity <= most) return static_cast<std::uint32_t>(capacity);
  throw std::invalid_argument(fmt::format(
      "--capacity {} needs {} descriptors, and the hard limit on open files is {}; raise that, or lower the capacity",
      capacity, capacity * runner::JobRunner::descriptors_per_command + other_descriptors, limit));
}

/// Once `begin` fires, lets the running commands finish, until the grace is over or `hurry` fires. The gateway has no
/// deadline of its own meanwhile, because it would give a job back while that job's command is still ending.
void shut_down(const std::stop_token& hurry, std::stop_source begin, Millis grace, Gateway& gateway,
               runner::JobRunner& runner) {
  constexpr Millis last_reports_timeout = 500ms;
  const std::stop_callback on_hurry(hurry, [&begin] { begin.request_stop(); });
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  sleeper.wait(lock, begin.get_token(), [] { return false; });
  gateway.close(Millis::max());
  sleeper.wait_for(lock, hurry, grace, [] { return false; });
  runner.stop_commands();
  gateway.close(last_reports_timeout);
}

int work(WorkOptions options) {
  if (options.command.empty()) throw CLI::RequiredError("COMMAND");
  reserve_signals();
  options.worker.capacity = choose_capacity(options.capacity);
  std::atomic<Gateway*> running = nullptr;
  const std::string first_worker = "worker-1";
  const auto set_paused = [&](bool is_paused) {
    running.load()->set_capacity(first_worker, is_paused ? 0 : options.worker.capacity);
  };
  runner::JobRunner runner({options.command, options.timeout, print_remark, set_paused});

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
  for (const std::string& job_type : options.job_types) {
    options.worker.job_type = job_type;
    gateway.add_worker(options.worker, [&runner](Job job) { runner.run(std::move(job)); });
    options.worker.id.clear();
    options.worker.shares_capacity_with = first_worker;
  }
  for (const std::string& name : options.sidecars.discover) gateway.discover(name);
  for (const std::string& endpoint : endpoints) gateway.add_sidecar(endpoint);

  // The thread starts now, since commands may have used up the limit on processes by the time that it is needed.
  std::stop_source begin_shutdown;
  std::jthread shutdown(shut_down, begin_shutdown, options.grace, std::ref(gateway), std::ref(runner));
  const SignalWatcher signals([&](int signal, int count) {
    if (count > 2) exit_by(signal);
    runner.begin_shutdown();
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
  runner.begin_shutdown();
  return has_failed ? exit_failure : 0;
}

}  // namespace

Command add_work_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("work", "Run a command for each job");
  const auto options = std::make_shared<WorkOptions>();
  Properties& properties = options->worker.properties;
  add_sidecar_options(command, options->sidecars);
  add_list(command, "--type", "TYPE", "The job type", options->job_types, check_label)->required();
  add_count(command, "--capacity", "The most commands at once, for all types and sidecars together", options->capacity,
            1, codec::max_slots)
      ->default_str("one for each processor");
  add_duration(command, "--timeout", "Stop a command that runs for longer, and fail its job", options->timeout, 0ms,
               codec::max_lease)
      ->default_str("none");
  add_duration(command, "--lease", "Each job's lease, which is extended while its command runs", properties.lease, 1ms,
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
  add_duration(command, "--grace", "How long SIGTERM waits for running commands", options->grace, 0ms,
               codec::max_lease);
  add_text(command, "--worker-name", "TEXT", "A name to show with each activation", properties.worker_name,
           check_label);
  // CLI11 sees the program only if it comes before `--`, so work() checks that there is one.
  add_value(command, "COMMAND", "",
            "After --, the program and its arguments. It gets the variables as JSON on stdin (required)",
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
