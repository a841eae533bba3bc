#include "sidecar/server/metrics.hpp"

#include <limits>

#include "sidecar/server/metric_families.hpp"

namespace jobstream::server {
namespace {

using codec::Ending;
using codec::names;
using prometheus::MetricType;
using Labels = MetricFamilies::Labels;

Labels with(Labels labels, std::string name, std::string_view value) {
  labels.push_back({std::move(name), std::string(value)});
  return labels;
}

void add_histogram(MetricFamilies& out, const char* name, const char* help, Labels labels,
                   const core::Histogram& source) {
  constexpr auto& bounds_us = core::Histogram::upper_bounds_us;
  auto& histogram = out.add(name, help, MetricType::Histogram, std::move(labels)).histogram;
  for (std::size_t bucket = 0; bucket < source.counts.size(); ++bucket) {
    histogram.sample_count += source.counts[bucket];
    const double bound_s = bucket < bounds_us.size() ? static_cast<double>(bounds_us[bucket]) / 1e6
                                                     : std::numeric_limits<double>::infinity();
    histogram.bucket.push_back({histogram.sample_count, bound_s});
  }
  histogram.sample_sum = static_cast<double>(source.sum_us) / 1e6;
}

void add_type(MetricFamilies& out, const Labels& labels, const core::TypeSample& type) {
  constexpr const char* finished_help = "Jobs that a worker completed or failed.";
  out.gauge("jobs_waiting", "Jobs that wait for a worker, held ones included.", labels, type.waiting);
  for (std::size_t reason = 0; reason < type.blocked.size(); ++reason) {
    out.gauge("jobs_blocked", "Waiting jobs that a pause, a rate, a concurrency key or a cordon keeps back.",
              with(labels, "reason", names<core::Block>[reason]), type.blocked[reason]);
  }
  out.gauge("jobs_active", "Offered jobs that have a lease.", labels, type.active);
  out.gauge("slots_free", "Slots that could take a job now.", labels, type.free_slots);
  out.gauge("slots_revoked", "Slots still taken by a revoked lease.", labels, type.revoked_slots);
  out.gauge("oldest_waiting_age_seconds", "Time since the oldest waiting job was offered.", labels,
            std::chrono::duration<double>(type.oldest_waiting).count());
  out.counter("jobs_pushed_total", "Jobs pushed to gateways.", labels, type.counters.pushed);
  out.counter("jobs_declined_total", "Pushed jobs that a gateway handed back because it could not start them.", labels,
              type.counters.declined);
  out.counter("jobs_finished_total", finished_help, with(labels, "outcome", "completed"), type.counters.completed);
  out.counter("jobs_finished_total", finished_help, with(labels, "outcome", "failed"), type.counters.failed);
  add_histogram(out, "job_wait_seconds", "Time from a job's offer to its first push.", labels, type.counters.wait_time);
  add_histogram(out, "job_run_seconds", "Time from a lease's start to its result.", labels, type.counters.run_time);
}

void add_namespace(MetricFamilies& out, const core::NamespaceSample& space) {
  const Labels labels{{"namespace", space.name}};
  out.gauge("gateways", "Gateways with a session.", labels, space.gateways);
  out.gauge("gateways_cordoned", "Gateways with a session that are cordoned.", labels, space.cordoned_gateways);
  out.gauge("brokers", "Brokers with a session.", labels, space.brokers);
  out.gauge("streams", "Registered streams.", labels, space.streams);
  out.gauge("workers", "Registered workers.", labels, space.workers);
  out.gauge("leases_unmatched", "Running jobs that no broker has offered again yet.", labels, space.unmatched_leases);
  out.gauge("results_kept", "Results that wait for their job to be offered again.", labels, space.kept_results);
  out.counter("stale_reports_total", "Reports and extensions of leases that were no longer good.", labels,
              space.counters.stale_reports);
  for (std::size_t reason = 0; reason < names<codec::Returned>.size(); ++reason) {
    out.counter("jobs_returned_total", "Jobs given back to their broker.",
                with(labels, "reason", names<codec::Returned>[reason]), space.counters.returned[reason]);
  }
  // After the last two endings there is no queue to go back to.
  for (std::size_t reason = 0; reason < codec::index_of(Ending::namespace_closed); ++reason) {
    out.counter("jobs_requeued_total", "Jobs that went back to waiting when a lease ended.",
                with(labels, "reason", names<Ending>[reason]), space.counters.requeued[reason]);
  }
  for (const core::TypeSample& type : space.types) add_type(out, with(labels, "job_type", type.label), type);
  for (const core::ThrottleSample& throttle : space.throttles) {
    const Labels of_type = with(labels, "job_type", throttle.job_type);
    out.gauge("job_type_paused", "1 while the job type is paused.", of_type, throttle.is_paused ? 1 : 0);
    out.gauge("job_type_rate_limit", "How many jobs of the type may be pushed in a second, or 0 without a limit.",
              of_type, throttle.per_second);
  }
}

void add_sessions_and_commands(MetricFamilies& out, const core::Sample& sample, const CommandCounts& commands) {
  for (std::size_t role = 0; role < names<codec::Role>.size(); ++role) {
    for (std::size_t reason = codec::index_of(Ending::bye); reason < names<Ending>.size(); ++reason) {
      out.counter("sessions_ended_total", "Sessions that have ended.",
                  with(with({}, "role", names<codec::Role>[role]), "reason", names<Ending>[reason]),
                  sample.sessions_ended[role][reason]);
    }
  }
  for (std::size_t op = 0; op < commands.size(); ++op) {
    for (std::size_t code = 0; code < commands[op].size(); ++code) {
      if (commands[op][code] == 0) continue;
      out.counter("commands_total", "Requests, by how they were answered.",
                  with(with({}, "op", names<codec::Op>[op]), "code", names<codec::Code>[code]), commands[op][code]);
    }
  }
}

}  // namespace

std::string render_metrics(const core::Sample& sample, const ServerCounters& counters) {
  MetricFamilies out;
  out.gauge("build_info", "The version, as a label.", {{"version", JOBSTREAM_VERSION}}, 1);
  out.gauge("draining", "1 while the sidecar shuts down.", {}, sample.draining ? 1 : 0);
  out.gauge("job_memory_bytes", "Memory that counts towards --job-memory.", {}, sample.job_memory_bytes);
  out.gauge("job_memory_limit_bytes", "The value of --job-memory.", {}, sample.job_memory_limit_bytes);
  for (const auto& [reason, count] : counters.auth_failures_by_reason) {
    out.counter("auth_failures_total", "Connections that were refused in their handshake.", {{"reason", reason}},
                count);
  }
  out.counter("key_reload_failures_total", "Changes of the authorized-keys file that could not be used.", {},
              counters.key_reload_failures);
  out.gauge("key_reload_successful", "0 while the authorized-keys file is unusable, and otherwise 1.", {},
            counters.is_key_file_usable ? 1 : 0);
  out.counter("connections_refused_total", "Connections that were refused for lack of file descriptors.", {},
              counters.connections_refused);
  out.counter("log_lines_dropped_total", "Log lines that stderr did not take.", {}, counters.log_lines_dropped);
  for (const core::NamespaceSample& space : sample.namespaces) add_namespace(out, space);
  add_sessions_and_commands(out, sample, counters.commands);
  return out.render();
}

}  // namespace jobstream::server
