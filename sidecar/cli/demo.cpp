#include <fmt/format.h>

#include <csignal>
#include <filesystem>
#include <set>
#include <thread>

#include "sidecar/cli/process.hpp"
#include "sidecar/cli/sidecars.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t job_count = 240;
constexpr const char* squaring_script =
    R"sh(read -r input; n=${input#*:}; n=${n%\}}; sleep 0.05; echo "{\"square\": $((n * n)), \"attempt\": $JOBSTREAM_ATTEMPT, \"by\": \"$0\"}")sh";

/// This program, run as another of its commands.
class Child : public Process {
 public:
  explicit Child(std::vector<std::string> arguments)
      : Process(std::filesystem::read_symlink("/proc/self/exe"), named(std::move(arguments)), clean_environment()) {}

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
  static std::vector<std::string> named(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), "jobstream");
    return arguments;
  }

  /// The user's own settings are for the user's own sidecar.
  static std::vector<std::string> clean_environment() {
    auto entries = current_environment();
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

struct Tally {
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

int demo(const std::string& space) {
  Child sidecar(
      {"serve", "--namespace", space, "--listen", "127.0.0.1:0", "--push", "127.0.0.1:0", "--http", "127.0.0.1:0"});
  const std::string endpoint = endpoint_of(sidecar);
  const auto gateway = [&](const char* name) {
    return Child({"work", "--connect", endpoint, "--namespace", space, "--name", name, "--type", "square", "--capacity",
                  "4", "--reclaim", "0", "--", "sh", "-c", squaring_script, name});
  };
  const Child doomed = gateway("gw-1");
  const Child survivor = gateway("gw-2");
  bus::OperatorClient client(endpoint, {.namespace_name = space});
  wait_for_gateways(client, 2);
  print(fmt::format("A sidecar is on {}, with two gateways. The activator offers {} numbers to square.\n", endpoint,
                    job_count));

  Child activator({"activate", "--connect", endpoint, "--namespace", space, "--name", "activator"});
  std::string jobs;
  for (std::size_t n = 1; n <= job_count; ++n)
    jobs += fmt::format(R"({{"job_type": "square", "variables": {{"n": {}}}}})"
                        "\n",
                        n);
  if (write(activator.input.get(), jobs.data(), jobs.size()) != std::ssize(jobs))
    throw std::runtime_error("the activator took no jobs");
  activator.input.reset();

  Tally tally;
  for (std::string line; !(line = activator.read_line(activator.output)).empty();) {
    tally.add(Variables::from_json(line));
    if (tally.results != job_count / 2) continue;
    print("Half are done. The registry:\n\n" + describe_status(client.status().view()) +
          "\nKilling gw-1 with SIGKILL.");
    const Instant killed_at = Clock::now();
    doomed.signal(SIGKILL);
    wait_for_gateways(client, 1);
    print(fmt::format("Failover: within {:.1f} ms its worker was removed, and its jobs were first in line again.",
                      std::chrono::duration<double, std::milli>(Clock::now() - killed_at).count()));
  }
  print("\nThe registry at the end:\n\n" + describe_status(client.status().view()));
  print(fmt::format("Total: {} jobs, {} results, {} correct, {} moved, {} lost.", job_count, tally.results,
                    tally.correct_keys.size(), tally.moved, job_count - tally.correct_keys.size()));
  return activator.wait() == 0 && tally.results == job_count && tally.correct_keys.size() == job_count ? 0
                                                                                                       : exit_failure;
}

}  // namespace

Command demo_command() {
  const auto space = std::make_shared<std::string>(codec::default_namespace);
  return {"demo",
          "Run a sidecar, an activator and two gateways, and kill one of them midway",
          "jobstream demo",
          {text_flag("namespace", "NAME", "The namespace to run in", *space, check_name)},
          [space] { return demo(*space); }};
}

}  // namespace jobstream::cli
