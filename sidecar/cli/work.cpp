#include <set>
#include <sstream>

#include "sidecar/cli/command.hpp"
#include "sidecar/cli/job_runner.hpp"
#include "sidecar/cli/signals.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;

struct WorkOptions {
  std::vector<std::string> endpoints;
  Connection connection;
  // A command is costly to repeat, so its job is held for longer than the library's default.
  Worker worker{.job_type = "", .properties = {.reclaim = 250ms}, .auto_extend = true};
  std::size_t capacity = std::max(std::thread::hardware_concurrency(), 1U);
  Millis grace = std::chrono::days(1);
  std::vector<std::string> command;
};

Flag fetch_flag(std::vector<std::string>& names) {
  const auto set = [&names](const auto& values) {
    for (const std::string& value : values) {
      std::istringstream list(value + ',');
      for (std::string name; std::getline(list >> std::ws, name, ',');) {
        check_label(name.erase(name.find_last_not_of(' ') + 1));
        names.push_back(name);
      }
    }
  };
  return {"fetch", "A,B", "Take only these variables", "", set, Flag::Kind::repeated};
}

int work(WorkOptions options) {
  const JobRunner runner(options.command);
  reserve_signals();

  // A sidecar that refuses the one worker is as useless as one that refuses the session.
  std::set<std::string> useless;
  std::atomic<bool> gave_up = false;
  std::atomic<Gateway*> running = nullptr;
  options.connection.on_notice = [&](const Notice& notice) {
    say_notice(notice);
    if (notice.kind == Notice::Kind::connected) useless.erase(notice.endpoint);
    if (notice.kind == Notice::Kind::refused || notice.kind == Notice::Kind::failed) useless.insert(notice.endpoint);
    if (useless.size() == options.endpoints.size() && !gave_up.exchange(true)) running.load()->close(0s);
  };
  Gateway gateway(options.connection);
  running = &gateway;
  options.worker.capacity = static_cast<std::uint32_t>(options.capacity);
  gateway.add_worker(options.worker, runner);
  for (const std::string& endpoint : options.endpoints) gateway.add_sidecar(endpoint);

  const SignalWatcher signals([&](int signal, int count) {
    if (count > 2) exit_by(signal);
    say(count == 1 ? "finishing the running jobs; a second signal stops them" : "stopping the running jobs");
    gateway.close(count == 1 ? options.grace : 0s);
  });
  try {
    gateway.wait();
  } catch (const Error&) {
    return exit_failure;  // its notice has said why
  }
  return gave_up ? exit_failure : 0;
}

}  // namespace

Command work_command() {
  const auto options = std::make_shared<WorkOptions>();
  Properties& properties = options->worker.properties;
  Flag capacity = count_flag("capacity", "The most commands at once, for all sidecars together", options->capacity, 1,
                             codec::max_slots);
  capacity.default_text = "one for each processor";
  std::vector<Flag> flags{
      sidecars_flag(options->endpoints),
      text_flag("type", "TYPE", "The job type", options->worker.job_type, check_label).required(),
      capacity,
      duration_flag("lease", "Each job's lease, which is extended while its command runs", properties.lease, 1ms,
                    codec::max_lease),
      fetch_flag(properties.fetch_variables),
      list_flag("tenant", "TENANT", "Serve this tenant instead of the default one", properties.tenants, check_label),
      duration_flag("reclaim", "How long running jobs wait for this gateway when its session breaks, or it is killed",
                    properties.reclaim, 0ms, codec::max_reclaim),
      duration_flag("grace", "How long SIGTERM waits for running commands", options->grace, 0ms, codec::max_lease),
      text_flag("worker-name", "TEXT", "A name to show with each activation", properties.worker_name, check_label),
      Flag{"COMMAND", "", "After --, the program and its arguments. It gets the variables as JSON on stdin", "",
           [&command = options->command](const auto& values) { command = values; }, Flag::Kind::trailing, true}};
  add_member_flags(flags, options->connection, "The gateway's name, instead of one unique to this process");
  return {"work", "Run a command for each job",
          "jobstream work --connect 127.0.0.1:5570 --type checksum --capacity 4 -- sha256sum", std::move(flags),
          [options] { return work(*options); }};
}

}  // namespace jobstream::cli
