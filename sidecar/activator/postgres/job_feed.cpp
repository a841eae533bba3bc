#include "sidecar/activator/postgres/job_feed.hpp"

#include "codec/base/text.hpp"
#include "sidecar/activator/postgres/job_columns.hpp"
#include "sidecar/activator/postgres/waiting.hpp"

namespace jobstream::postgres {
namespace {

/// With more, a scan is quicker than listing them.
constexpr int max_polled_jobs = 10'000;
constexpr int max_polled_cancellations = 1000;
constexpr std::size_t lanes_per_scan_step = 1000;
/// No poll finds a row that someone has changed by hand.
constexpr std::chrono::minutes scan_interval{5};

}  // namespace

JobFeed::News JobFeed::poll(const Terms& held, Statement select_holds, const OnJob& offer) {
  std::vector<Statement> statements{
      {"SELECT pg_current_snapshot(), now(), pg_postmaster_start_time()"},
      {"SELECT * FROM jobstream.untold_cancellations($1, $2)", {numbers_of(held), bigint(max_polled_cancellations)}}};
  if (last_poll_) {
    statements.push_back({"SELECT * FROM jobstream.newly_due_jobs($1, $2, $3, $4)",
                          {numbers_of(held), last_poll_->snapshot, last_poll_->time, bigint(max_polled_jobs)}});
    statements.push_back(std::move(select_holds));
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
    take_jobs(results[2], results[3].only().boolean(), offer);
  }
  return news;
}

void JobFeed::take_jobs(const Result& jobs, bool are_terms_current, const OnJob& offer) {
  if (jobs.rows() == max_polled_jobs) return request_scan();
  // Until a scan has ended, a lane may have earlier jobs of which nothing is known.
  const bool may_offer = are_terms_current && !is_scan_wanted_ && !scanned_to_;
  for (int row = 0; row < jobs.rows(); ++row) {
    const JobRow job = job_row_at(jobs, row);
    const std::string job_type(jobs.at(row, job_column_count).bytes());
    const std::string tenant(jobs.at(row, job_column_count + 1).bytes());
    if (may_offer && !crowded_types_.contains(job_type) && read_ahead_.accept_polled(job_type, tenant, job, now())) {
      offer(job_type, tenant, job);
    } else if (!read_ahead_.mark_unread(job_type, tenant, job.concurrency_key, {job.sort_key, job.sort_key})) {
      read_ahead_.lane_count() == ReadAhead::max_lanes ? request_scan() : on_no_room(job_type, "");
    }
  }
}

void JobFeed::on_no_room(const std::string& job_type, const std::string& last_tenant) {
  const auto [scan, is_new] = crowded_types_.try_emplace(job_type, TypeScan{last_tenant});
  if (!is_new) scan->second.is_wanted_again = true;
  if (limit_lines_.allows_line()) {
    log::write(log::Level::warn, "too many tenants have jobs of the type {}; further ones wait until some have none",
               codec::excerpt(job_type));
  }
}

Result JobFeed::lanes_after(const LaneName& last, std::size_t max_lanes) {
  auto results = database_.read(
      {{"SELECT * FROM jobstream.lanes_after($1, $2, $3)", {text(last.first), text(last.second), bigint(max_lanes)}}});
  return std::move(results.front());
}

bool JobFeed::scan() {
  if (!scanned_to_ && (std::exchange(is_scan_wanted_, false) || now() >= next_scan_at_)) scanned_to_.emplace();
  if (!scanned_to_) return scan_a_crowded_type();
  if (read_ahead_.lane_count() == ReadAhead::max_lanes) {
    if (limit_lines_.allows_line())
      log::write(log::Level::warn, "too many types have jobs; further ones wait until some have none");
    return false;
  }
  scan_all_types();
  return true;
}

void JobFeed::scan_all_types() {
  const Result lanes = lanes_after(*scanned_to_, lanes_per_scan_step);
  for (int row = 0; row < lanes.rows(); ++row) {
    LaneName lane(lanes.at(row, 0).bytes(), lanes.at(row, 1).bytes());
    if (read_ahead_.mark_all_unread(lane.first, lane.second)) {
      scanned_to_ = std::move(lane);
      continue;
    }
    if (read_ahead_.lane_count() == ReadAhead::max_lanes) return;
    on_no_room(lane.first, scanned_to_->first == lane.first ? scanned_to_->second : "");
    // No label has a control character, so this comes just before the next type.
    scanned_to_.emplace(lane.first + '\1', "");
    return;
  }
  if (std::cmp_equal(lanes.rows(), lanes_per_scan_step)) return;
  scanned_to_.reset();
  next_scan_at_ = now() + scan_interval;
}

bool JobFeed::scan_a_crowded_type() {
  const auto crowded = std::ranges::find_if(
      crowded_types_, [this](const auto& entry) { return read_ahead_.lane_room(entry.first) > 0; });
  if (crowded == crowded_types_.end()) return false;
  auto& [job_type, scan] = *crowded;
  const std::size_t wanted = std::min(read_ahead_.lane_room(job_type), lanes_per_scan_step);
  const Result lanes = lanes_after({job_type, scan.last_tenant}, wanted);
  int row = 0;
  for (; row < lanes.rows() && lanes.at(row, 0).bytes() == job_type; ++row) {
    scan.last_tenant = lanes.at(row, 1).bytes();
    invariant(read_ahead_.mark_all_unread(job_type, scan.last_tenant), "a type's scan takes only lanes that fit");
  }
  if (std::cmp_equal(row, wanted)) return true;
  if (!std::exchange(scan, {}).is_wanted_again) crowded_types_.erase(crowded);
  return true;
}

}  // namespace jobstream::postgres
