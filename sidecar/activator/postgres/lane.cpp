#include "sidecar/activator/postgres/lane.hpp"

#include <utility>

namespace jobstream::postgres {
namespace {

/// So a lane's window grows by what it finishes in 100 to 200 ms, which covers the time of a commit and a read.
constexpr Millis finishes_half_life{100};

/// More of a partition's jobs than can be running, or done and not stored.
std::size_t swept_jobs(Lane::Conditions conditions) { return Lane::min_window_jobs + 2 * conditions.slots.value_or(0); }

}  // namespace

void Load::add(std::int32_t priority, std::size_t jobs) {
  by_priority_[priority] += jobs;
  jobs_ += jobs;
}

void Load::remove(std::int32_t priority, std::size_t jobs) {
  const auto level = by_priority_.find(priority);
  invariant(level != by_priority_.end() && level->second >= jobs, "only jobs that were counted leave a load");
  if ((level->second -= jobs) == 0) by_priority_.erase(level);
  jobs_ -= jobs;
}

std::size_t Load::at_least_as_urgent_as(std::int32_t priority) const {
  // Jobs are read from the most urgent down, so few levels are below the next one.
  std::size_t jobs = jobs_;
  for (auto level = by_priority_.begin(); level != by_priority_.end() && level->first < priority; ++level)
    jobs -= level->second;
  return jobs;
}

std::string_view Lane::reader_of(std::string_view key) const { return split_keys_.contains(key) ? key : ""; }

const UnreadRanges& Lane::unread(std::string_view reader) const {
  if (reader == sweeper) return sweep_.unread();
  return reader.empty() ? unread_ : lines_.find(reader)->second.unread;
}

void Lane::mark_unread(std::string_view reader, Range range) {
  (reader.empty() ? unread_ : lines_.find(reader)->second.unread).add(range);
}

void Lane::on_read(std::string_view reader, std::optional<SortKey> next) {
  if (reader == sweeper) return sweep_.on_read(next);
  const auto line = lines_.find(reader);
  UnreadRanges& unread = reader.empty() ? unread_ : line->second.unread;
  next ? unread.advance_front(*next) : unread.pop_front();
  if (!reader.empty() && unread.empty()) {
    split_keys_.erase(line->first);
    if (line->second.load.jobs() == 0) lines_.erase(line);
  }
  if (!has_unread()) sweep_.end();
}

void Lane::start_sweep(const PartitionSet& partitions) {
  if (has_unread()) sweep_.start(partitions);
}

std::size_t Lane::recent_finishes(Instant now) const {
  const auto halvings = (now - finishes_halved_at_) / finishes_half_life;
  return halvings < std::numeric_limits<std::size_t>::digits ? finishes_ >> halvings : 0;
}

void Lane::count_finish(Instant now) {
  finishes_ = recent_finishes(now) + 1;
  finishes_halved_at_ = now - (now - finishes_halved_at_) % finishes_half_life;
  if (extra_window_jobs_ > 0) --extra_window_jobs_;
}

std::size_t Lane::window_jobs(Conditions conditions) const {
  const std::size_t spare_jobs =
      conditions.is_memory_tight ? 1
                                 : min_window_jobs + std::min(recent_finishes(conditions.now), max_speed_window_jobs);
  return 2 * conditions.slots.value_or(0) + spare_jobs + extra_window_jobs_;
}

std::size_t Lane::room_of(const KeyLine& line, std::int32_t priority, Conditions conditions) {
  return room_in(line.limit + (conditions.is_memory_tight ? 0 : key_window_jobs),
                 line.load.at_least_as_urgent_as(priority));
}

std::size_t Lane::jobs_to_read(std::string_view reader, Conditions conditions) const {
  if (reader == sweeper) return conditions.slots ? swept_jobs(conditions) * sweep_.partitions().count() : 0;
  const std::int32_t priority = unread(reader).front().first.priority();
  if (!reader.empty()) {
    const std::size_t room = room_of(lines_.find(reader)->second, priority, conditions);
    return conditions.is_memory_tight || room >= key_window_jobs / 2 ? room : 0;
  }
  const std::size_t window = window_jobs(conditions);
  const std::size_t room = room_in(window, runnable_.at_least_as_urgent_as(priority));
  return room >= (window - extra_window_jobs_) / 4 ? room : 0;
}

Lane::Fit Lane::fit(std::string_view reader, const JobRow& row, Conditions conditions) {
  if (reader == sweeper) {
    if (conditions.is_memory_tight) sweep_.end();
    return sweep_.takes(row, swept_jobs(conditions)) ? Fit::fits : Fit::is_passed_over;
  }
  const std::string_view key = row.concurrency_key;
  const SortKey place = row.sort_key;
  const auto line = key.empty() ? lines_.end() : lines_.find(key);
  const bool key_has_room = line == lines_.end() || room_of(line->second, place.priority(), conditions) > 0;
  if (!reader.empty()) return key_has_room ? Fit::fits : Fit::window_is_full;
  if (split_keys_.contains(key)) return Fit::key_is_split_off;
  if (!key_has_room) {
    // The lane has no unread range before this job.
    line->second.unread.add({.first = place});
    split_keys_.emplace(key);
    return Fit::key_is_split_off;
  }
  return runnable_.at_least_as_urgent_as(place.priority()) < window_jobs(conditions) ? Fit::fits : Fit::window_is_full;
}

/// As many of a key's jobs count as runnable as its limit allows, all at the priority of its most urgent one.
template <class Change>
void Lane::change_line(KeyLines::iterator line, Change change) {
  const auto& [load, limit, unread] = line->second;
  if (load.jobs() > 0) runnable_.remove(load.highest_priority(), std::min(load.jobs(), limit));
  change(line->second);
  if (load.jobs() > 0) return runnable_.add(load.highest_priority(), std::min(load.jobs(), limit));
  if (unread.empty()) lines_.erase(line);
}

void Lane::add(std::string_view key, std::uint32_t limit, std::int32_t priority) {
  ++jobs_;
  if (key.empty()) return runnable_.add(priority, 1);
  change_line(lines_.try_emplace(std::string(key)).first, [&](KeyLine& line) {
    line.limit = std::max(limit, 1U);
    line.load.add(priority, 1);
  });
}

void Lane::remove(std::string_view key, std::int32_t priority) {
  --jobs_;
  if (key.empty()) return runnable_.remove(priority, 1);
  change_line(lines_.find(key), [&](KeyLine& line) { line.load.remove(priority, 1); });
}

}  // namespace jobstream::postgres
