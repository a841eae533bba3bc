#include <fmt/format.h>

#include <csignal>
#include <filesystem>
#include <set>
#include <thread>

#include "bus/runtime/operator_client.hpp"
#include "codec/messages/protocol.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/status_tables.hpp"
#include "sidecar/cli/terminal.hpp"
#include "sidecar/runner/command/process.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t job_count = 240;
constexpr const char* squaring_script =
    R"sh(read -r input; n=${input#*:}; n=${n%\}}; sleep 0.05; echo "{\"square\": $((n * n)), \"attempt\": $JOBSTREAM_ATTEMPT, \"by\": \"$0\"}")sh";

/// This program, run as another of its commands.
class Child : public runner::Process {
 public:
  explicit Child(std::vector<std::string> arguments)
      : Process(std::filesystem::read_symlink("/proc/self/exe"), with_program_name(std::move(arguments)),
                clean_environment(), runner::choose_progress_fd()) {}

  /// Empty at the end of the stream.
  std::string read_line(const bus::Descriptor& stream) {
    while (unread_.find('\n') == std::string::npos) {
      std::array entries{bus::readable(stream.get())};
      bus::poll_for(entries, 30s);
      if (entries[0].revents == 0) throw std::runtime_error("a process of the demo has been silent for 30 s");
      std::array<char, 4096> piece{};
      const ssize_t count = read(stream.get(), piece.data(), piece.size());
      if (count <= 0) return "";
      unread_.append(piece.data(), static_cast<std::size_t>(count));
    }
    std::string line = unread_.substr(0, unread_.find('\n'));
    unread_.erase(0, line.size() + 1);
    return line;
  }

 private:
  static std::vector<std::string> with_program_name(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), "jobstream");
    return arguments;
  }

  /// Leaves out JOBSTREAM_* variables, which the user set for a real sidecar and which could break the demo's.
  static std::vector<std::string> clean_environment() {
    auto entries = runner::current_environment();
    std::erase_if(entries, [](const std::string& entry) { return entry.starts_with("JOBSTREAM_"); });
    return entries;
  }

  std::string unread_;
};

std::string endpoint_of(Child& sidecar) {
  const std::string line = sidecar.read_line(sidecar.errors);
  const auto start = line.find("listen=");
  if (start == std::string::npos) throw std::runtime_error("the sidecar did not start: " + line);
  return line.substr(0, line.find(' ', start)).substr(start + std::string_view("listen=").size());
}

void wait_for_gateways(bus::OperatorClient& client, std::size_t count) {
  for (const Instant deadline = Clock::now() + 30s; Clock::now() < deadline; std::this_thread::sleep_for(200us)) {
    const Variables status = client.status();
    const auto gateways = status["gateways"].items();
    if (gateways.size() == count &&
        std::ranges::all_of(gateways, [](Value each) { return each["subscribed"].as<bool>(); }))
      return;
  }
  throw std::runtime_error(fmt::format("the sidecar did not come to have {} gateways", count));
}

struct DemoResults {
  void add(const Variables& event) {
    ++results;
    if (event["event"].as<std::string>() != "completed") return print("  unexpected: " + event.to_json());
    const auto key = event["key"].as<std::uint64_t>();
    const Value result = event["variables"];
    if (result["square"].as<std::uint64_t>() == key * key) correct_keys.insert(key);
    if (result["attempt"].as<int>() == 1) return;
    ++moved;
    print(fmt::format("  job {} moved to {}, and finished there on attempt 2", key, result["by"].as<std::string>()));
  }

  std::size_t results = 0;
  std::size_t moved = 0;
  std::set<std::uint64_t> correct_keys;
};

int demo(const std::string& namespace_name) {
  Child sidecar({"serve", "--namespace", namespace_name, "--listen", "127.0.0.1:0", "--push", "127.0.0.1:0", "--http",
                 "127.0.0.1:0"});
  const std::string endpoint = endpoint_of(sidecar);
  const auto gateway = [&](const char* name) {
    return Child({"work", "--connect", endpoint, "--namespace", namespace_name, "--name", name, "--type", "square",
                  "--capacity", "4", "--reclaim", "0", "--", "sh", "-c", squaring_script, name});
  };
  const Child gateway_to_kill = gateway("gw-1");
  const Child survivor = gateway("gw-2");
  bus::OperatorLoop loop({.namespace_name = namespace_name});
  bus::OperatorClient client(endpoint, loop);
  wait_for_gateways(client, 2);
  print(fmt::format("A sidecar is on {}, with two gateways. The activator offers {} numbers to square.\n", endpoint,
                    job_count));

  Child activator({"activate", "--connect", endpoint, "--namespace", namespace_name, "--name", "activator"});
  std::string jobs;
  for (std::size_t n = 1; n <= job_count; ++n)
    jobs += Variables().set("job_type", "square").set("variables", Variables().set("n", n)).to_json() + '\n';
  if (write(activator.input.get(), jobs.data(), jobs.size()) != std::ssize(jobs))
    throw std::runtime_error("the activator took no jobs");
  activator.input.reset();

  DemoResults totals;
  for (std::string line; !(line = activator.read_line(activator.output)).empty();) {
    totals.add(Variables::from_json(line));
    if (totals.results != job_count / 2) continue;
    print("Half are done. The registry:\n\n" + describe_status(client.status().view()) +
          "\nKilling gw-1 with SIGKILL.");
    const Instant killed_at = Clock::now();
    gateway_to_kill.signal(SIGKILL);
    wait_for_gateways(client, 1);
    print(fmt::format("Failover: within {:.1f} ms its worker was removed, and its jobs were first in line again.",
                      std::chrono::duration<double, std::milli>(Clock::now() - killed_at).count()));
  }
  print("\nThe registry at the end:\n\n" + describe_status(client.status().view()));
  print(fmt::format("Total: {} jobs, {} results, {} correct, {} moved, {} lost.", job_count, totals.results,
                    totals.correct_keys.size(), totals.moved, job_count - totals.correct_keys.size()));
  return activator.wait() == 0 && totals.results == job_count && totals.correct_keys.size() == job_count ? 0
                                                                                                         : exit_failure;
}

}  // namespace

Command add_demo_command(CLI::App& program) {
  CLI::App& command =
      *program.add_subcommand("demo", "Run a sidecar, an activator and two gateways, and kill one of them midway");
  const auto namespace_name = std::make_shared<std::string>(codec::default_namespace);
  add_text(command, "--namespace", "NAME", "The namespace to run in", *namespace_name, check_name);
  return {command, "jobstream demo", [namespace_name] { return demo(*namespace_name); }};
}

}  // namespace jobstream::cli
