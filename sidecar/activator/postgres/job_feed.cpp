#include "sidecar/activator/postgres/job_feed.hpp"

#include "sidecar/activator/postgres/waiting.hpp"

namespace jobstream::postgres {
namespace {

/// With more, a scan is quicker than listing them.
constexpr int max_polled_jobs = 10'000;
constexpr int max_polled_cancellations = 1000;
constexpr int lanes_per_scan_step = 1000;
/// No poll finds a row that someone has changed by hand.
constexpr std::chrono::minutes scan_interval{5};

}  // namespace

JobFeed::News JobFeed::poll(const Terms& held) {
  std::vector<Statement> statements{
      {"SELECT pg_current_snapshot(), now(), pg_postmaster_start_time()"},
      {"SELECT * FROM jobstream.untold_cancellations($1, $2)", {numbers_of(held), bigint(max_polled_cancellations)}}};
  if (last_poll_) {
    statements.push_back({"SELECT * FROM jobstream.newly_due_jobs($1, $2, $3, $4)",
                          {numbers_of(held), last_poll_->snapshot, last_poll_->time, bigint(max_polled_jobs)}});
  }
  const auto results = database_.read(statements);
  Poll poll{results[0].at(0, 0).parameter(), results[0].at(0, 1).parameter(), std::string(results[0].at(0, 2).bytes())};
  // A pooler can hide a failover, after which the last snapshot means nothing.
  if (!last_poll_ || last_poll_->server_started_at != poll.server_started_at) request_scan();
  last_poll_ = std::move(poll);

  News news;
  for (int row = 0; row < results[1].rows(); ++row)
    news.cancellations.push_back({results[1].at(row, 0).integer(), results[1].at(row, 1).bigint()});
  if (results.size() > 2) {
    news.has_jobs = results[2].rows() > 0;
    mark_unread(results[2]);
  }
  return news;
}

void JobFeed::mark_unread(const Result& jobs) {
  if (jobs.rows() == max_polled_jobs) return request_scan();
  for (int row = 0; row < jobs.rows(); ++row) {
    const SortKey place(jobs.at(row, 3).bytes());
    if (!read_ahead_.mark_unread(jobs.at(row, 0).bytes(), jobs.at(row, 1).bytes(), jobs.at(row, 2).bytes(),
                                 {place, place}))
      request_scan();
  }
}

bool JobFeed::scan() {
  if (!scanned_to_) {
    if (!std::exchange(is_scan_wanted_, false) && now() < next_scan_at_) return false;
    scanned_to_.emplace();
  }
  const std::size_t room = ReadAhead::max_lanes - read_ahead_.lane_count();
  if (room == 0) {
    if (limit_lines_.allows_line()) {
      log::write(log::Level::warn,
                 "{} pairs of job type and tenant have jobs waiting; others wait until some have none",
                 ReadAhead::max_lanes);
    }
    return false;
  }
  const int wanted = static_cast<int>(std::min<std::size_t>(room, lanes_per_scan_step));
  const auto results = database_.read({{"SELECT * FROM jobstream.lanes_after($1, $2, $3)",
                                        {text(scanned_to_->first), text(scanned_to_->second), bigint(wanted)}}});
  const Result& lanes = results.front();
  for (int row = 0; row < lanes.rows(); ++row) {
    scanned_to_.emplace(lanes.at(row, 0).bytes(), lanes.at(row, 1).bytes());
    invariant(read_ahead_.mark_all_unread(scanned_to_->first, scanned_to_->second), "a scan takes only lanes that fit");
  }
  if (lanes.rows() == wanted) return true;
  scanned_to_.reset();
  next_scan_at_ = now() + scan_interval;
  return is_scan_wanted_;
}

}  // namespace jobstream::postgres
