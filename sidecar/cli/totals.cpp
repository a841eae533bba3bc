#include "sidecar/cli/totals.hpp"

#include <algorithm>

#include "sidecar/cli/replies.hpp"

namespace jobstream::cli {
namespace {

Finished<std::uint64_t> finished_of(Value type) {
  return {type.get_or<std::uint64_t>("completed", 0), type.get_or<std::uint64_t>("failed", 0)};
}

template <class Number>
void operator+=(Finished<Number>& sum, const Finished<Number>& part) {
  sum.completed += part.completed;
  sum.failed += part.failed;
}

void add_gateway(Totals& totals, Value gateway) {
  const auto name = gateway["name"].as<std::string>();
  std::uint64_t taken_slots = 0;
  for (const Value stream : gateway["streams"].items()) {
    auto& workers = totals.job_types[stream["job_type"].as<std::string>()].workers;
    for (const Value worker : stream["workers"].items()) {
      workers.emplace(name, worker["worker_id"].as<std::string>());
      taken_slots += worker["active"].as<std::uint64_t>();
    }
  }
  // The slots miss the leases of removed workers, but an old sidecar tells no more.
  totals.leases_by_gateway[name] += gateway.get_or("active", taken_slots);
}

void add_job_type(Totals::JobType& total, Value type) {
  total.running += type["active"].as<std::uint64_t>();
  total.waiting += type["waiting"].as<std::uint64_t>();
  total.oldest_waiting = std::max(total.oldest_waiting, Millis(type["oldest_waiting_ms"].as<std::int64_t>()));
  total.finished += finished_of(type);
  if (const auto blocked = type.find("blocked")) {
    for (const auto& [why, jobs] : blocked->entries()) total.blocked[std::string(why)] += jobs.as<std::uint64_t>();
  }
}

void add_control(Totals::SharedControl& total, Value control) {
  total.per_second += control.get_or("per_second", 0.0);
  const auto until_ms = control.get_or<std::uint64_t>("until", 0);
  if (until_ms != 0 && (total.until_unix_ms == 0 || until_ms < total.until_unix_ms)) total.until_unix_ms = until_ms;
  if (const auto set_at_ms = control.get_or<std::uint64_t>("set_at", 0); set_at_ms >= total.set_at_unix_ms) {
    total.set_at_unix_ms = set_at_ms;
    total.by = control.get_or<std::string>("by", "");
  }
}

}  // namespace

Throughput ThroughputMeter::measure(Value status, std::optional<std::uint64_t> instance, Instant now) {
  auto earlier_counts = std::exchange(counts_, {});
  if (std::exchange(instance_, instance) != instance) earlier_counts.clear();
  const double seconds = std::chrono::duration<double>(now - std::exchange(measured_at_, now)).count();
  Throughput throughput;
  for (const Value type : status["job_types"].items()) {
    if (!type.find("completed")) continue;
    const auto name = type["job_type"].as<std::string>();
    const Finished<std::uint64_t> counts = counts_[name] = finished_of(type);
    const auto found = earlier_counts.find(name);
    if (found == earlier_counts.end()) continue;
    // An idle type may lose its counters to another, and then starts again.
    const Finished<std::uint64_t>& earlier = found->second;
    if (counts.completed < earlier.completed || counts.failed < earlier.failed) continue;
    throughput[name] = {static_cast<double>(counts.completed - earlier.completed) / seconds,
                        static_cast<double>(counts.failed - earlier.failed) / seconds};
  }
  return throughput;
}

void Totals::add(const std::string& endpoint, Value status, const Throughput& throughput) {
  endpoints.push_back(endpoint);
  for (const Value gateway : status["gateways"].items()) add_gateway(*this, gateway);
  for (const Value type : status["job_types"].items())
    add_job_type(job_types[type["job_type"].as<std::string>()], type);
  for (const auto& [name, part] : throughput) {
    std::optional<Finished<double>>& per_second = job_types[name].per_second;
    if (!per_second) per_second.emplace();
    *per_second += part;
  }
  for (const Value control : items_at(status, "controls")) {
    const auto kind = codec::parse_enum<Control::Kind>(control["kind"].as<std::string_view>());
    if (!kind) continue;
    SharedControl& total = controls[{*kind, control["name"].as<std::string>()}];
    total.endpoints.insert(endpoint);
    add_control(total, control);
  }
}

}  // namespace jobstream::cli
