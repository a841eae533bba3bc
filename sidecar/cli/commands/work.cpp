#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <set>

#include "codec/base/limits.hpp"
#include "codec/base/units.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/signals.hpp"
#include "sidecar/cli/terminal.hpp"
#include "sidecar/runner/job_runner.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;

struct WorkOptions {
  SidecarOptions sidecars;
  Connection connection;
  // A command is costly to repeat, so its job is held for longer than the library's default.
  Worker worker{.job_type = "", .properties = {.reclaim = 250ms}, .auto_extend = true};
  std::size_t capacity = std::max(std::thread::hardware_concurrency(), 1U);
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

int work(WorkOptions options) {
  if (options.command.empty()) throw CLI::RequiredError("COMMAND");
  const runner::JobRunner handler(options.command, print_remark);
  reserve_signals();

  // A sidecar that refuses the session or our only worker will send no jobs. Once all have, there is nothing to do,
  // unless a name may bring others.
  const std::vector<std::string> endpoints = options.sidecars.endpoints();
  std::set<std::string> refusing_sidecars;
  std::atomic<bool> gave_up = false;
  std::atomic<Gateway*> running = nullptr;
  options.connection.on_notice = [&](const Notice& notice) {
    print_notice(notice);
    if (!options.sidecars.discover.empty()) return;
    if (notice.kind == Notice::Kind::connected) refusing_sidecars.erase(notice.endpoint);
    if (notice.kind == Notice::Kind::refused || notice.kind == Notice::Kind::failed)
      refusing_sidecars.insert(notice.endpoint);
    if (refusing_sidecars.size() == endpoints.size() && !gave_up.exchange(true)) running.load()->close(0s);
  };
  Gateway gateway(options.connection);
  running = &gateway;
  options.worker.capacity = static_cast<std::uint32_t>(options.capacity);
  gateway.set_result_memory(options.result_memory_bytes);
  gateway.add_worker(options.worker, handler);
  for (const std::string& name : options.sidecars.discover) gateway.discover(name);
  for (const std::string& endpoint : endpoints) gateway.add_sidecar(endpoint);

  const SignalWatcher signals([&](int signal, int count) {
    if (count > 2) exit_by(signal);
    print_remark(count == 1 ? "finishing the running jobs; a second signal stops them" : "stopping the running jobs");
    gateway.close(count == 1 ? options.grace : 0s);
  });
  try {
    gateway.wait();
  } catch (const Error&) {
    return exit_failure;  // on_notice has printed the cause
  }
  return gave_up ? exit_failure : 0;
}

}  // namespace

Command add_work_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("work", "Run a command for each job");
  const auto options = std::make_shared<WorkOptions>();
  Properties& properties = options->worker.properties;
  add_sidecar_options(command, options->sidecars);
  add_text(command, "--type", "TYPE", "The job type", options->worker.job_type, check_label)->required();
  add_count(command, "--capacity", "The most commands at once, for all sidecars together", options->capacity, 1,
            codec::max_slots)
      ->default_str("one for each processor");
  add_duration(command, "--lease", "Each job's lease, which is extended while its command runs", properties.lease, 1ms,
               codec::max_lease);
  add_values(command, "--fetch", "A,B", "Take only these variables",
             [&properties](const auto& lists) { properties.fetch_variables = split_variable_names(lists); });
  add_list(command, "--tenant", "TENANT", "Serve this tenant instead of the default one", properties.tenants,
           check_label);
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
