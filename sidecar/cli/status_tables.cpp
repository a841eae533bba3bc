#include "sidecar/cli/status_tables.hpp"

#include <absl/strings/str_join.h>
#include <fmt/format.h>

#include <algorithm>

#include "sidecar/cli/replies.hpp"
#include "sidecar/cli/table.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

std::string text(Value map, std::string_view name) {
  const Value value = map[name];
  return value.kind() == Value::Kind::string ? value.as<std::string>() : value.to_json();
}

std::string joined(Value list) {
  return absl::StrJoin(list.items(), ",", [](std::string* out, Value item) { *out += item.as<std::string_view>(); });
}

std::string paragraph(const Table& table) { return table.empty() ? "" : table.render() + "\n\n"; }

struct PeerTables {
  void add_stream(Value stream) {
    const Value properties = stream["properties"];
    // Finding a field may walk over all of the stream's workers, so each is found once.
    const std::string number = text(stream, "stream");
    const std::string gateway = text(stream, "gateway");
    const std::string job_type = text(stream, "job_type");
    const std::string variables = joined(properties["fetch_variables"]);
    streams.add_row(
        {number, gateway, job_type, properties.get_or("all_tenants", false) ? "(all)" : joined(properties["tenants"]),
         format_duration(Millis(properties["lease_ms"].as<std::int64_t>())), variables.empty() ? "(all)" : variables});
    for (const Value worker : stream["workers"].items()) {
      const auto free_slots = std::max(worker["capacity"].as<int>() - worker["active"].as<int>(), 0);
      workers.add_row({text(worker, "worker_id"), gateway, job_type, number, text(worker, "active"),
                       text(worker, "revoked"), std::to_string(free_slots)});
    }
  }

  Table brokers{{"BROKER", "EPOCH", ">SILENT", ">TERM?"}};
  Table gateways{{"GATEWAY", "EPOCH", ">SILENT", "SUBSCRIBED", "CORDONED?"}};
  Table streams{{"STREAM", "GATEWAY", "JOB TYPE", "TENANTS", "LEASE", "VARIABLES"}};
  Table workers{{"WORKER", "GATEWAY", "JOB TYPE", "STREAM", ">TAKEN", ">REVOKED", ">FREE"}};
};

std::string describe_pause(const Totals::SharedControl& pause) {
  const std::uint64_t until_ms = pause.until_unix_ms;
  if (until_ms == 0) return "until it is resumed";
  return fmt::format("until {} ({} from now)", format_unix_ms(until_ms),
                     format_age(Millis(until_ms - std::min(until_ms, unix_now_ms()))));
}

/// "empty" tells an operator that the gateway can be stopped, so it needs every sidecar's word that no job will come.
std::string describe_cordon(const std::string& gateway, const Totals::SharedControl& cordon, const Totals& totals) {
  const auto found = totals.leases_by_gateway.find(gateway);
  const bool is_connected = found != totals.leases_by_gateway.end();
  if (is_connected && found->second > 0) return fmt::format("{} running", found->second);
  const bool is_everywhere = cordon.endpoints.size() == totals.endpoints.size() + totals.missing;
  return std::string(is_everywhere ? "empty" : "no job seen") + (is_connected ? "" : ", not connected");
}

/// Empty if every sidecar that answered has it.
std::string describe_gaps(const Totals::SharedControl& control, const Totals& totals) {
  std::vector<std::string> lacking = totals.endpoints;
  std::erase_if(lacking, [&](const std::string& endpoint) { return control.endpoints.contains(endpoint); });
  if (lacking.empty()) return "";
  constexpr std::size_t most_named = 3;
  if (lacking.size() > most_named) {
    lacking.resize(most_named);
    lacking.emplace_back("...");
  }
  return fmt::format("ONLY {} OF {}, not {}", control.endpoints.size(), totals.endpoints.size(),
                     absl::StrJoin(lacking, ", "));
}

}  // namespace

std::string describe_peers(Value status) {
  PeerTables tables;
  for (const Value broker : status["brokers"].items()) {
    tables.brokers.add_row({text(broker, "name"), text(broker, "epoch"), format_age_at(broker, "silent_ms"),
                            broker.find("term") ? text(broker, "term") : ""});
  }
  for (const Value gateway : status["gateways"].items()) {
    tables.gateways.add_row({text(gateway, "name"), text(gateway, "epoch"), format_age_at(gateway, "silent_ms"),
                             gateway["subscribed"].as<bool>() ? "yes" : "NO",
                             gateway.get_or("cordoned", false) ? "yes" : ""});
    for (const Value stream : gateway["streams"].items()) tables.add_stream(stream);
  }
  return std::string(tables.brokers.empty() ? "  no brokers\n\n" : "") +
         (tables.gateways.empty() ? "  no gateways\n\n" : "") + paragraph(tables.brokers) + paragraph(tables.gateways) +
         paragraph(tables.streams) + paragraph(tables.workers);
}

std::string describe_job_types(const Totals& totals) {
  Table table({"JOB TYPE", ">WORKERS", ">RUNNING", ">WAITING", ">OLDEST", ">COMPLETED?", ">FAILED?", ">COMPLETED/S?",
               ">FAILED/S?", "BLOCKED?"});
  for (const auto& [name, type] : totals.job_types) {
    const bool has_counts = type.finished.completed + type.finished.failed > 0;
    const auto add_reason = [](std::string* out, const auto& why) {
      *out += fmt::format("{} {}", why.second, why.first);
    };
    table.add_row({name, std::to_string(type.workers.size()), std::to_string(type.running),
                   std::to_string(type.waiting), type.waiting == 0 ? "" : format_age(type.oldest_waiting),
                   has_counts ? std::to_string(type.finished.completed) : "",
                   has_counts ? std::to_string(type.finished.failed) : "",
                   type.per_second ? fmt::format("{:.1f}", type.per_second->completed) : "",
                   type.per_second ? fmt::format("{:.1f}", type.per_second->failed) : "",
                   absl::StrJoin(type.blocked, ", ", add_reason)});
  }
  return paragraph(table);
}

std::string describe_controls(const Totals& totals) {
  Table table({"CONTROL", "NAME", "STATE", "SIDECARS?", "BY", ">AGE"});
  for (const auto& [id, control] : totals.controls) {
    const auto& [kind, name] = id;
    std::vector<std::string> row;
    if (kind == Control::Kind::pause) row = {"paused", name, describe_pause(control)};
    if (kind == Control::Kind::rate) row = {"limited", name, "to " + format_rate(readable_rate(control.per_second))};
    if (kind == Control::Kind::cordon) row = {"cordoned", name, describe_cordon(name, control, totals)};
    const Millis age(std::max(control.set_at_unix_ms, unix_now_ms()) - control.set_at_unix_ms);
    row.insert(row.end(), {describe_gaps(control, totals), control.by, format_age(age)});
    table.add_row(row);
  }
  return paragraph(table);
}

std::string describe_status(Value status) {
  Totals totals;
  totals.add("", status, {});
  std::string description = describe_peers(status) + describe_job_types(totals) + describe_controls(totals);
  description.pop_back();
  return description;
}

}  // namespace jobstream::cli
