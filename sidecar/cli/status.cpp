#include <unistd.h>

#include <map>
#include <thread>

#include "sidecar/cli/sidecars.hpp"
#include "sidecar/cli/terminal.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

struct StatusOptions {
  Sidecars sidecars;
  bool watch = false;
};

std::string text(Value map, std::string_view name) {
  const Value value = map[name];
  return value.kind() == Value::Kind::string ? value.as<std::string>() : value.to_json();
}

std::string age(Value map, std::string_view name) { return format_age(Millis(map[name].as<std::int64_t>())); }

std::string joined(Value list, const char* if_empty) {
  std::string all;
  for (const Value item : list.items()) all += (all.empty() ? "" : ",") + item.as<std::string>();
  return all.empty() ? if_empty : all;
}

struct Tables {
  void add_stream(Value stream) {
    const Value properties = stream["properties"];
    const auto stream_workers = stream["workers"].items();
    workers_by_type[text(stream, "job_type")] += stream_workers.size();
    streams.add_row({text(stream, "stream"), text(stream, "gateway"), text(stream, "job_type"),
                     joined(properties["tenants"], ""),
                     format_duration(Millis(properties["lease_ms"].as<std::int64_t>())),
                     joined(properties["fetch_variables"], "(all)")});
    for (const Value worker : stream_workers) {
      const auto free_slots = std::max(worker["capacity"].as<int>() - worker["active"].as<int>(), 0);
      workers.add_row({text(worker, "worker_id"), text(stream, "gateway"), text(stream, "job_type"),
                       text(stream, "stream"), text(worker, "active"), text(worker, "revoked"),
                       std::to_string(free_slots)});
    }
  }

  Table brokers{{"BROKER", "EPOCH", ">SILENT"}};
  Table gateways{{"GATEWAY", "EPOCH", ">SILENT", "SUBSCRIBED"}};
  Table streams{{"STREAM", "GATEWAY", "JOB TYPE", "TENANTS", "LEASE", "VARIABLES"}};
  Table workers{{"WORKER", "GATEWAY", "JOB TYPE", "STREAM", ">TAKEN", ">REVOKED", ">FREE"}};
  Table types{{"JOB TYPE", ">WORKERS", ">RUNNING", ">WAITING", ">OLDEST"}};
  std::map<std::string, std::size_t> workers_by_type;
};

int status(StatusOptions& options) {
  const bool redraws = options.watch && !options.sidecars.wants_json() && isatty(STDOUT_FILENO) != 0;
  while (true) {
    const auto answers = options.sidecars.ask(&bus::OperatorClient::status);
    if (redraws) print("\x1b[H\x1b[2J" + format_unix_ms(unix_now_ms()));
    const int exit_code = options.sidecars.report(answers, [&](const Sidecars::Answer& answer) {
      return answer.endpoint + ", namespace " + options.sidecars.namespace_name() + "\n\n" +
             describe_status(answer.reply.view());
    });
    if (!options.watch) return exit_code;
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

}  // namespace

std::string describe_status(Value status) {
  Tables tables;
  for (const Value broker : status["brokers"].items())
    tables.brokers.add_row({text(broker, "name"), text(broker, "epoch"), age(broker, "silent_ms")});
  for (const Value gateway : status["gateways"].items()) {
    tables.gateways.add_row({text(gateway, "name"), text(gateway, "epoch"), age(gateway, "silent_ms"),
                             gateway["subscribed"].as<bool>() ? "yes" : "NO"});
    for (const Value stream : gateway["streams"].items()) tables.add_stream(stream);
  }
  for (const Value type : status["job_types"].items()) {
    tables.types.add_row({text(type, "job_type"), std::to_string(tables.workers_by_type[text(type, "job_type")]),
                          text(type, "active"), text(type, "waiting"),
                          text(type, "waiting") == "0" ? "-" : age(type, "oldest_waiting_ms")});
  }
  std::string description = std::string(tables.brokers.empty() ? "  no brokers\n\n" : "") +
                            (tables.gateways.empty() ? "  no gateways\n\n" : "");
  for (const Table* table : {&tables.brokers, &tables.gateways, &tables.streams, &tables.workers, &tables.types}) {
    if (!table->empty()) description += table->render() + "\n\n";
  }
  description.pop_back();
  return description;
}

Command status_command() {
  const auto options = std::make_shared<StatusOptions>();
  std::vector<Flag> flags{toggle_flag("watch", "Ask again every second", options->watch)};
  options->sidecars.add_flags(flags);
  return {"status", "Show gateways, streams, workers and backlogs", "jobstream status --connect 127.0.0.1:5570 --watch",
          std::move(flags), [options] { return status(*options); }};
}

}  // namespace jobstream::cli
