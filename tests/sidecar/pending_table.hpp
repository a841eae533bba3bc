// A model of `jobstream.pending_jobs`, and of a pod that reads it with the real ReadAhead.
#pragma once

#include <functional>
#include <map>
#include <utility>

#include "sidecar/activator/postgres/read_ahead.hpp"
#include "tests/check.hpp"

namespace jobstream::test {

inline postgres::SortKey sort_key_of(std::int32_t priority, std::uint64_t time_us, std::int64_t id) {
  std::array<unsigned char, postgres::SortKey::size_bytes> bytes{};
  boost::endian::store_big_s32(&bytes[0], priority ^ INT32_MAX);  // NOLINT(readability-container-data-pointer)
  boost::endian::store_big_u64(&bytes[4], time_us);
  boost::endian::store_big_s64(&bytes[12], id);
  return postgres::SortKey({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

struct PendingJob {
  std::string job_type = "t";
  std::string tenant = "a";
  std::string key{};
  std::uint32_t limit = 1;
  std::int32_t priority = 0;
  std::int32_t partition = 0;
  std::size_t size_bytes = 2;
  /// How long before its commit it was enqueued.
  std::uint64_t age_us = 0;
  postgres::RunId id{};
};

class ModelPod {
 public:
  using Jobs = std::vector<PendingJob>;

  explicit ModelPod(std::size_t memory_bytes = 128 * mebibyte) : read_ahead(memory_bytes) {}

  /// A job with an ID is a retry.
  void commit(PendingJob job, int count = 1) {
    const bool is_new = job.id.job_id == 0;
    while (count-- > 0) {
      if (is_new) job.id = {++last_id_, 1};
      const auto place = sort_key_of(job.priority, ++clock_us_ - job.age_us, job.id.job_id);
      places_[job.id.job_id] = place;
      lanes[{job.job_type, job.tenant}][place] = job;
      unpolled_.emplace_back(place, job);
    }
  }

  void erase(const PendingJob& job) {
    const auto lane = lanes.find({job.job_type, job.tenant});
    lane->second.erase(places_.extract(job.id.job_id).mapped());
    if (lane->second.empty()) lanes.erase(lane);
  }

  void finish(const PendingJob& job) {
    erase(job);
    read_ahead.release(job.id, now);
  }

  /// As `jobstream.newly_due_jobs` and JobFeed would. Returns the jobs that are offered without a read.
  Jobs poll() {
    std::map<postgres::SortKey, std::pair<PendingJob, bool>> due;
    for (const auto& [place, job] : std::exchange(unpolled_, {})) {
      const auto pending = places_.find(job.id.job_id);
      if (pending == places_.end() || pending->second != place || !held.contains(job.partition)) continue;
      due.try_emplace(place, job, due.size() < 64 && job.size_bytes <= 8 * kibibyte);
    }
    Jobs offered;
    for (const auto& [place, entry] : due) {
      const auto& [job, is_whole] = entry;
      if (read_ahead.accept_polled(job.job_type, job.tenant, row_of(place, job, is_whole), now)) {
        offered.push_back(job);
      } else if (!read_ahead.mark_unread(job.job_type, job.tenant, job.key, {place, place})) {
        BOOST_FAIL("too many lanes");
      }
    }
    return offered;
  }

  void scan() {
    unpolled_.clear();
    for (const auto& [name, jobs] : lanes) BOOST_REQUIRE(read_ahead.mark_all_unread(name.first, name.second));
  }

  void pass(Millis time) {
    now += time;
    clock_us_ += static_cast<std::uint64_t>(time.count()) * 1000;
  }

  /// Does one read, as `jobstream.read_lane` would. `meanwhile` runs between its snapshot and its reply.
  std::optional<Jobs> read_once(const std::function<void()>& meanwhile = [] {}) {
    while (const auto type = read_ahead.take_type_to_count(now)) read_ahead.on_slots_counted(*type, slots[*type], now);
    const auto read = read_ahead.next_read(now);
    if (!read) return std::nullopt;
    Jobs found;
    std::vector<postgres::JobRow> rows;
    std::size_t bytes = 0;
    std::size_t scanned = 0;
    const auto lane = lanes.find({read->job_type, read->tenant});
    const auto& jobs = lane == lanes.end() ? no_jobs_ : lane->second;
    for (auto at = jobs.lower_bound(read->range.first); at != jobs.end() && at->first <= read->range.last; ++at) {
      const PendingJob& job = at->second;
      if (!read->only_key.empty() && job.key != read->only_key) continue;
      ++rows_scanned;
      const bool is_last = ++scanned == max_scanned;
      const bool is_read = held.contains(job.partition) && read->partitions[static_cast<std::size_t>(job.partition)];
      if (!is_last && (!is_read || std::ranges::count(read->skipped_keys, job.key) > 0)) continue;
      const bool fits = !is_last && bytes < read->max_bytes;
      bytes += job.size_bytes;
      found.push_back(job);
      rows.push_back(row_of(at->first, job, fits));
      if (is_last || rows.size() == read->max_jobs) break;
    }
    // `meanwhile` may erase the jobs of the table.
    for (std::size_t index = 0; index < rows.size(); ++index) rows[index].concurrency_key = found[index].key;
    meanwhile();
    Jobs offered;
    for (const auto* row : read_ahead.accept(*read, rows, now))
      offered.push_back(found[static_cast<std::size_t>(row - rows.data())]);
    return offered;
  }

  /// Reads until nothing more may be read, also once slots have been counted.
  Jobs read_all() {
    Jobs offered = poll();
    for (int round = 0; round < 3; ++round, pass(Millis(1000))) {
      while (const auto jobs = read_once()) offered.insert(offered.end(), jobs->begin(), jobs->end());
    }
    return offered;
  }

  postgres::ReadAhead read_ahead;
  std::map<std::pair<std::string, std::string>, std::map<postgres::SortKey, PendingJob>> lanes;
  std::map<std::string, postgres::Slots> slots;
  std::set<std::int32_t> held{0};
  Instant now = Instant() + std::chrono::hours(1);
  std::size_t max_scanned = 20'000;
  std::size_t rows_scanned = 0;

 private:
  static postgres::JobRow row_of(postgres::SortKey place, const PendingJob& job, bool is_whole) {
    return {.sort_key = place,
            .id = job.id,
            .partition = job.partition,
            .concurrency_key = job.key,
            .concurrency_limit = job.limit,
            .variables = std::string_view(padding).substr(0, is_whole ? job.size_bytes : 0)};
  }

  static inline const std::string padding = std::string(4 * mebibyte, ' ');
  const std::map<postgres::SortKey, PendingJob> no_jobs_;
  std::map<std::int64_t, postgres::SortKey> places_;
  std::vector<std::pair<postgres::SortKey, PendingJob>> unpolled_;
  std::int64_t last_id_ = 0;
  std::uint64_t clock_us_ = 1'000'000'000;
};

}  // namespace jobstream::test
