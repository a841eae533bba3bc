
#include <sys/resource.h>

#include <algorithm>

#include "codec/base/text.hpp"
#include "sidecar/cli/command.hpp"
#include "sidecar/cli/signals.hpp"
#include "sidecar/server/heap.hpp"
#include "sidecar/server/log.hpp"
#include "sidecar/server/server.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;
using bus::Endpoint;

struct ServeSettings {
  server::Options server;
  log::Level log_level = log::Level::info;
  log::Format log_format = log::Format::text;
  std::string config_file;
};

template <class Enum>
Flag choice_flag(std::string name, const std::string& help, Enum& target, const std::vector<std::string>& choices) {
  std::string listed;
  for (const std::string& choice : choices) listed += (listed.empty() ? "" : ", ") + choice;
  return {std::move(name), "WORD", help + ": " + listed, choices[static_cast<std::size_t>(target)],
          [=, &target](const auto& values) {
            std::string word = values.back();
            for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
            const auto found = std::ranges::find(choices, word == "warning" ? "warn" : word);
            if (found == choices.end())
              throw std::invalid_argument(codec::excerpt(values.back()) + " is not one of " + listed);
            target = static_cast<Enum>(found - choices.begin());
          }};
}

std::vector<Flag> address_flags(server::Options& options) {
  const auto set_listen = [&options](const auto& values) {
    options.listen.clear();
    for (const std::string& value : values) options.listen.push_back(Endpoint::parse(value));
  };
  const auto set_http = [&options](const auto& values) {
    const std::string_view address = values.back();
    options.http =
        Endpoint::parse(address.starts_with("http://") ? address.substr(std::string_view("http://").size()) : address);
    if (options.http.is_ipc()) throw std::invalid_argument("HTTP needs host:port");
  };
  return {{"listen", "ENDPOINT", "The command socket", options.listen.front().to_string(), set_listen,
           Flag::Kind::repeated},
          {"push", "ENDPOINT", "The push socket", options.push.to_string(),
           [&options](const auto& values) { options.push = Endpoint::parse(values.back()); }},
          {"advertise-push", "ENDPOINT", "Tell gateways this instead of --push, behind a proxy or a port mapping", "",
           [&options](const auto& values) { options.advertised_push = Endpoint::parse_remote(values.back()); }},
          {"http", "HOST:PORT", "Metrics, probes and the status page", options.http.host_and_port(), set_http}};
}

std::vector<Flag> limit_flags(core::Limits& limits) {
  constexpr std::size_t gibibyte = 1024 * mebibyte;
  constexpr std::size_t many = 100'000'000;
  return {duration_flag("heartbeat-interval", "How often peers send heartbeats, and idle topics carry one",
                        limits.heartbeat_interval, 1ms, 5min),
          duration_flag("heartbeat-timeout", "The silence that ends a session", limits.heartbeat_timeout, 2ms,
                        codec::max_session_timeout),
          count_flag("max-attempts", "How many leases a job may lose", limits.max_attempts, 1, UINT16_MAX),
          duration_flag("reclaim-window", "How long after start-up jobs offered again wait to be reclaimed",
                        limits.reclaim_window, 0ms, codec::max_reclaim),
          duration_flag("result-retention", "How long a result waits for its broker to come back",
                        limits.result_retention, 0ms, codec::max_lease),
          duration_flag("drain-timeout", "How long a drain waits for running jobs", limits.drain_timeout, 0ms,
                        codec::max_lease),
          size_flag("max-job-bytes", "The largest job or result", limits.max_job_bytes, 64, gibibyte),
          size_flag("max-message-bytes", "The largest request", limits.max_message_bytes, kibibyte, gibibyte),
          size_flag("job-memory", "The memory for jobs and results; the process may take twice this, plus 64MiB",
                    limits.job_memory_bytes, kibibyte, 1024 * gibibyte),
          count_flag("max-sessions", "The most sessions", limits.max_sessions, 1, many),
          count_flag("max-workers", "The most workers", limits.max_workers, 1, many),
          count_flag("max-namespaces", "The most namespaces", limits.max_namespaces, 1, many)};
}

void check_together(const server::Options& options) {
  if (options.limits.heartbeat_timeout < 2 * options.limits.heartbeat_interval) {
    throw std::invalid_argument("--heartbeat-timeout must be at least twice --heartbeat-interval");
  }
  if (options.secret_key_file.empty() != options.authorized_keys_file.empty()) {
    throw std::invalid_argument("--secret-key and --authorized-keys must be given together");
  }
  if (options.namespaces.size() > options.limits.max_namespaces)
    throw std::invalid_argument("--namespace names more than --max-namespaces");
}

void prepare_process() {
  server::tune_heap();
  // A gateway takes two descriptors, and the usual soft limit is 1,024.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  reserve_signals();
}

int serve(const ServeSettings& settings) {
  check_together(settings.server);
  prepare_process();
  log::configure(settings.log_level, settings.log_format);
  server::Server server(settings.server);
  const SignalWatcher signals([&server](int signal, int count) { count == 1 ? server.drain() : exit_by(signal); });
  server.run();
  return 0;
}

}  // namespace

Command serve_command() {
  const auto settings = std::make_shared<ServeSettings>();
  server::Options& options = settings->server;
  std::vector<Flag> flags = address_flags(options);
  flags.push_back(list_flag("namespace", "NAME", "A permanent namespace", options.namespaces, check_name));
  flags.push_back(
      text_flag("secret-key", "FILE", "The sidecar's .key_secret file; turns keys on", options.secret_key_file));
  flags.push_back(text_flag("authorized-keys", "FILE",
                            "Each public key's roles and namespaces; read again when it changes",
                            options.authorized_keys_file));
  std::ranges::move(limit_flags(options.limits), std::back_inserter(flags));
  flags.push_back(choice_flag("log-level", "The least that is logged", settings->log_level,
                              {"trace", "debug", "info", "warn", "error", "off"}));
  flags.push_back(choice_flag("log-format", "The form of log lines", settings->log_format, {"text", "json"}));
  flags.push_back(text_flag("config", "FILE",
                            "Reads `flag = value` lines. JOBSTREAM_FLAG variables outrank them, and flags both",
                            settings->config_file));
  return {"serve",
          "Run the sidecar",
          "jobstream serve --listen 0.0.0.0:5570 --push 0.0.0.0:5571 --job-memory 1GiB",
          std::move(flags),
          [settings] { return serve(*settings); },
          true};
}

}  // namespace jobstream::cli
