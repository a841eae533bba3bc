#include "sidecar/cli/status_tables.hpp"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "codec/messages/protocol.hpp"
#include "sidecar/cli/table.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

std::string text(Value map, std::string_view name) {
  const Value value = map[name];
  return value.kind() == Value::Kind::string ? value.as<std::string>() : value.to_json();
}

std::string age(Value map, std::string_view name) { return format_age(Millis(map[name].as<std::int64_t>())); }

std::string joined(Value list, const char* if_empty) {
  const std::string all =
      absl::StrJoin(list.items(), ",", [](std::string* out, Value item) { *out += item.as<std::string_view>(); });
  return all.empty() ? if_empty : all;
}

/// It has a column of terms only if a broker has one.
Table broker_table(const std::vector<Value>& brokers) {
  const auto term_of = [](Value broker) { return broker.get_or<std::uint64_t>("term", codec::no_term); };
  const bool has_terms = std::ranges::any_of(brokers, [&](Value broker) { return term_of(broker) != codec::no_term; });
  std::vector<std::string> headings{"BROKER", "EPOCH", ">SILENT"};
  if (has_terms) headings.emplace_back(">TERM");
  Table table(std::move(headings));
  for (const Value broker : brokers) {
    std::vector<std::string> row{text(broker, "name"), text(broker, "epoch"), age(broker, "silent_ms")};
    if (has_terms) row.push_back(term_of(broker) == codec::no_term ? "-" : text(broker, "term"));
    table.add_row(row);
  }
  return table;
}

struct Tables {
  void add_stream(Value stream) {
    const Value properties = stream["properties"];
    const auto stream_workers = stream["workers"].items();
    // Finding a field may walk over all of the stream's workers, so each is found once.
    const std::string number = text(stream, "stream");
    const std::string gateway = text(stream, "gateway");
    const std::string job_type = text(stream, "job_type");
    workers_by_type[job_type] += stream_workers.size();
    streams.add_row({number, gateway, job_type, joined(properties["tenants"], ""),
                     format_duration(Millis(properties["lease_ms"].as<std::int64_t>())),
                     joined(properties["fetch_variables"], "(all)")});
    for (const Value worker : stream_workers) {
      const auto free_slots = std::max(worker["capacity"].as<int>() - worker["active"].as<int>(), 0);
      workers.add_row({text(worker, "worker_id"), gateway, job_type, number, text(worker, "active"),
                       text(worker, "revoked"), std::to_string(free_slots)});
    }
  }

  Table brokers;
  Table gateways{{"GATEWAY", "EPOCH", ">SILENT", "SUBSCRIBED"}};
  Table streams{{"STREAM", "GATEWAY", "JOB TYPE", "TENANTS", "LEASE", "VARIABLES"}};
  Table workers{{"WORKER", "GATEWAY", "JOB TYPE", "STREAM", ">TAKEN", ">REVOKED", ">FREE"}};
  Table types{{"JOB TYPE", ">WORKERS", ">RUNNING", ">WAITING", ">OLDEST"}};
  std::map<std::string, std::size_t> workers_by_type{};
};

}  // namespace

std::string describe_status(Value status) {
  Tables tables{.brokers = broker_table(status["brokers"].items())};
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

}  // namespace jobstream::cli
