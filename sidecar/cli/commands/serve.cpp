#include <absl/strings/strip.h>

#include <algorithm>

#include "codec/base/text_file.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/monitoring.hpp"
#include "sidecar/cli/settings.hpp"
#include "sidecar/cli/signals.hpp"
#include "sidecar/cli/terminal.hpp"
#include "sidecar/runner/command/process.hpp"
#include "sidecar/server/heap.hpp"
#include "sidecar/server/server.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;
using bus::Endpoint;

struct ServeOptions {
  server::Options server;
  LogOptions log;
  std::string config_file;
};

void add_address_options(CLI::App& command, server::Options& options) {
  const auto read_listen = [&options](const std::vector<std::string>& values) {
    options.listen.clear();
    for (const std::string& value : values) options.listen.push_back(Endpoint::parse(value));
  };
  const auto read_push = [&options](const std::string& value) { options.push = Endpoint::parse(value); };
  const auto read_http = [&options](const std::string& value) { options.http = parse_http_address(value); };
  add_values(command, "--listen", "ENDPOINT", "The command socket", read_listen)
      ->default_str(options.listen.front().to_string());
  add_value(command, "--push", "ENDPOINT", "The push socket", read_push)->default_str(options.push.to_string());
  add_value(command, "--advertise-push", "ENDPOINT",
            "Tell gateways this instead of --push, behind a proxy or a port mapping",
            [&options](const std::string& value) { options.advertised_push = Endpoint::parse_remote(value); });
  add_value(command, "--http", "HOST:PORT", "Metrics, probes and the status page", read_http)
      ->default_str(options.http.host_and_port());
}

void add_limit_options(CLI::App& command, core::Limits& limits) {
  constexpr std::size_t gibibyte = 1024 * mebibyte;
  constexpr std::size_t max_count = 100'000'000;
  add_duration(command, "--heartbeat-interval", "How often peers send heartbeats, and idle topics carry one",
               limits.heartbeat_interval, 1ms, 5min);
  add_duration(command, "--heartbeat-timeout", "The silence that ends a session", limits.heartbeat_timeout, 2ms,
               codec::max_session_timeout);
  add_count(command, "--max-attempts", "How many leases a job may lose", limits.max_attempts, 1, UINT16_MAX);
  add_duration(command, "--reclaim-window", "The longest that jobs offered again wait for gateways to reclaim them",
               limits.reclaim_window, 0ms, codec::max_reclaim);
  add_duration(command, "--result-retention", "How long a result waits for its broker to come back",
               limits.result_retention, 0ms, codec::max_lease);
  add_duration(command, "--drain-timeout", "How long a drain waits for running jobs", limits.drain_timeout, 0ms,
               codec::max_lease);
  add_size(command, "--max-job-bytes", "The largest job or result", limits.max_job_bytes, 64, gibibyte);
  add_size(command, "--max-message-bytes", "The largest request", limits.max_message_bytes, kibibyte, gibibyte);
  add_size(command, "--job-memory", "The memory for jobs and results; the process may take twice this, plus 64MiB",
           limits.job_memory_bytes, kibibyte, 1024 * gibibyte);
  add_count(command, "--max-sessions", "The most sessions", limits.max_sessions, 1, max_count);
  add_count(command, "--max-workers", "The most workers", limits.max_workers, 1, max_count);
  add_count(command, "--max-namespaces", "The most namespaces", limits.max_namespaces, 1, max_count);
}

/// Gives each option that has no value yet its setting, so whichever source is applied first wins.
void apply_settings(CLI::App& command, const Settings& settings) {
  for (const auto& [name, setting] : settings) {
    CLI::Option& option = *command.get_option("--" + name);
    if (option.count() > 0) continue;
    try {
      option.add_result(setting.values)->run_callback();
    } catch (const CLI::ValidationError& error) {
      // The message starts with the flag's name, but the user wrote a variable or a line of the file.
      throw std::invalid_argument(setting.origin + std::string(absl::StripPrefix(error.what(), option.get_name())));
    }
  }
}

/// The command line outranks the environment, which outranks the config file. The environment may name that file.
void apply_environment_and_config(CLI::App& command, const ServeOptions& options) {
  std::vector<SettingName> flags;
  for (const CLI::Option* option : command.get_options()) {
    if (option != command.get_help_ptr()) flags.push_back({option->get_lnames().front(), may_repeat(*option)});
  }
  std::vector<std::string> unknown;
  const Settings environment = parse_environment(runner::current_environment(), flags, unknown);
  for (const std::string& name : unknown)
    print_remark("warning: " + name + " names no flag of `jobstream serve`, and is ignored");
  apply_settings(command, environment);
  if (const std::string& path = options.config_file; !path.empty())
    apply_settings(command, parse_config(codec::read_small_file(path), path, flags));
}

void check_combinations(const server::Options& options) {
  if (options.limits.heartbeat_timeout < 2 * options.limits.heartbeat_interval) {
    throw std::invalid_argument("--heartbeat-timeout must be at least twice --heartbeat-interval");
  }
  if (options.secret_key_file.empty() != options.authorized_keys_file.empty()) {
    throw std::invalid_argument("--secret-key and --authorized-keys must be given together");
  }
  if (options.namespaces.size() > options.limits.max_namespaces)
    throw std::invalid_argument("--namespace names more than --max-namespaces");
}

int serve(const ServeOptions& options) {
  check_combinations(options.server);
  server::tune_heap();
  reserve_signals();
  start_log(options.log);
  server::Server server(options.server);
  const SignalWatcher signals([&server](int signal, int count) { count == 1 ? server.drain() : exit_by(signal); });
  return server.run() ? 0 : exit_failure;
}

}  // namespace

Command add_serve_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("serve", "Run the sidecar");
  const auto options = std::make_shared<ServeOptions>();
  server::Options& server = options->server;
  add_address_options(command, server);
  add_text(command, "--name", "NAME", "What gateways know this sidecar by when it comes back at another address",
           server.name, check_name)
      ->default_str("the host's name and the port");
  add_list(command, "--namespace", "NAME", "A permanent namespace", server.namespaces, check_name);
  add_text(command, "--secret-key", "FILE", "The sidecar's .key_secret file; turns keys on", server.secret_key_file);
  add_text(command, "--authorized-keys", "FILE", "Each public key's roles and namespaces; read again when it changes",
           server.authorized_keys_file);
  add_limit_options(command, server.limits);
  add_log_options(command, options->log);
  add_text(command, "--config", "FILE",
           "Reads `flag = value` lines. JOBSTREAM_FLAG variables outrank them, and flags both", options->config_file);
  return {command, "jobstream serve --listen '*:5570' --push '*:5571' --job-memory 1GiB", [&command, options] {
            apply_environment_and_config(command, *options);
            return serve(*options);
          }};
}

}  // namespace jobstream::cli
