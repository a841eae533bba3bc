#include "sidecar/activator/postgres/housekeeper.hpp"

namespace jobstream::postgres {
namespace {

constexpr std::chrono::seconds housekeeping_interval{2};
constexpr int max_removed_jobs = 5000;
/// As in the sidecar's metrics.
constexpr int max_counted_types = 1000;
/// Counting takes no more than one part in so many of the time.
constexpr int count_time_divisor = 50;

/// Returns whether more may be left.
bool remove_old_jobs(Database& database, const Context& context) {
  const auto results =
      database.write({{"SELECT jobstream.remove_old_jobs($1::uuid, $2, $3)",
                       {context.activator(), bigint(context.options.retention.count()), bigint(max_removed_jobs)}}});
  return results[0].only().bigint() == max_removed_jobs;
}

void end_abandoned_transactions(Database& database, Millis lease) {
  const auto results = database.write({{"SELECT jobstream.end_abandoned_transactions($1)", {bigint(lease.count())}}});
  if (const std::int64_t ended = results[0].only().bigint(); ended > 0)
    log::write(log::Level::warn, "ended {} transactions that a pod had left open", ended);
}

std::vector<Backlog> count_backlog(Database& database) {
  const auto results = database.read({{"SELECT * FROM jobstream.count_backlog($1)", {bigint(max_counted_types)}}});
  const Result& counts = results.front();
  std::vector<Backlog> backlog;
  backlog.reserve(static_cast<std::size_t>(counts.rows()));
  for (int row = 0; row < counts.rows(); ++row)
    backlog.push_back({std::string(counts.at(row, 0).bytes()), counts.at(row, 1).bigint(), counts.at(row, 2).bigint()});
  return backlog;
}

}  // namespace

void keep_house(Context& context, const StopFlag& stop) {
  Database database(context.options.database_url);
  Instant next_count_at{};
  while (!stop.is_set()) {
    try {
      end_abandoned_transactions(database, context.options.partition_lease);
      if (const Instant began = now(); began >= next_count_at) {
        context.status.set_backlog(count_backlog(database));
        next_count_at =
            began + std::max<Instant::duration>(housekeeping_interval, (now() - began) * count_time_divisor);
      }
      if (remove_old_jobs(database, context)) continue;
    } catch (const DatabaseError& error) {
      context.status.on_database_error("do the housekeeping", error);
    }
    wait_until(now() + housekeeping_interval, stop.fd());
  }
}

}  // namespace jobstream::postgres
