#include "sidecar/activator/postgres/routes.hpp"

#include "sidecar/activator/postgres/waiting.hpp"
#include "sidecar/server/metric_families.hpp"

namespace jobstream::postgres {
namespace {

using Response = server::HttpServer::Response;

/// Far longer than a turn's queries may take, so that no state of the database fails the probe.
constexpr std::chrono::minutes max_turn_time{5};

std::string render_metrics(const Status& status) {
  server::MetricFamilies out;
  out.gauge("postgres_build_info", "Always 1.", {{"version", JOBSTREAM_VERSION}}, 1);
  out.gauge("postgres_database_up", "1 if the last renewal of the lease reached the database.", {},
            status.is_database_up.load());
  out.gauge("postgres_sidecar_up", "1 while there is a session with the sidecar.", {}, status.is_sidecar_up.load());
  out.gauge("postgres_partitions", "The database's partitions.", {}, status.partitions.load());
  out.gauge("postgres_partitions_held", "The partitions that this pod serves under a live lease.", {},
            status.lease_ends_at.load() < now() ? 0 : status.partitions_held.load());
  out.gauge("postgres_jobs_in_flight", "Jobs that this pod has read, and whose outcome is not stored yet.", {},
            status.jobs_in_flight.load());
  out.counter("postgres_database_errors_total", "Connections and statements that failed.", {}, status.database_errors);
  out.counter("postgres_log_lines_dropped_total", "Log lines that stderr did not take.", {}, log::dropped_lines());
  constexpr std::array outcomes{"completed", "retried", "dead", "cancelled"};
  for (std::size_t kind = 0; kind < outcomes.size(); ++kind) {
    out.counter("postgres_outcomes_total", "Outcomes that this pod has stored.", {{"outcome", outcomes.at(kind)}},
                status.outcomes.at(kind));
  }
  for (const auto& [job_type, due, scheduled] : status.backlog()) {
    out.gauge("postgres_jobs_due", "The whole database's pending jobs whose time has come, running ones included.",
              {{"job_type", job_type}}, due);
    out.gauge("postgres_jobs_scheduled", "The whole database's pending jobs that are delayed or backing off.",
              {{"job_type", job_type}}, scheduled);
  }
  return out.render();
}

Response liveness(const Status& status) {
  if (status.reader_turned_at.load() < now() - max_turn_time) return {503, "the thread that reads jobs is stuck\n"};
  return {200, "ok\n"};
}

Response readiness(const Status& status) {
  if (!status.is_database_up) return {503, "the database is unreachable\n"};
  if (!status.is_sidecar_up) return {503, "the sidecar is unreachable\n"};
  if (status.lease_ends_at.load() < now()) return {503, "this pod has no lease\n"};
  return liveness(status);
}

}  // namespace

Response respond(const Status& status, std::string_view path) {
  if (path == "/healthz") return liveness(status);
  if (path == "/readyz") return readiness(status);
  if (path == "/metrics") return {200, render_metrics(status), "text/plain; version=0.0.4; charset=utf-8"};
  return {404, "not found; try /metrics, /healthz or /readyz\n"};
}

}  // namespace jobstream::postgres
