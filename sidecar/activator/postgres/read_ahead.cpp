#include "sidecar/activator/postgres/read_ahead.hpp"

#include <utility>

namespace jobstream::postgres {
namespace {

/// A read is short enough that no other lane waits long for it.
constexpr std::size_t max_read_jobs = 2048;
constexpr std::size_t max_read_bytes = 2 * mebibyte;
/// A type at the end of its memory waits for this much, rather than read one job for each that finishes.
constexpr std::size_t min_read_bytes = 64 * kibibyte;
/// Counting costs a round trip to the sidecar, so with many types held back each is counted less often.
constexpr Millis min_count_interval{200};
constexpr Millis count_interval_per_type{2};

}  // namespace

std::optional<std::size_t> Slots::of(std::string_view tenant) const {
  const auto found = by_tenant.find(tenant);
  return found == by_tenant.end() ? for_all_tenants : found->second + for_all_tenants.value_or(0);
}

std::size_t ReadAhead::lane_room(std::string_view job_type) const {
  const auto type = types_.find(job_type);
  return (room_in(max_lanes, lane_count_ + (type == types_.end() ? 0 : type->second.lanes.size())) + 1) / 2;
}

auto ReadAhead::find_or_add_lane(std::string_view job_type, std::string_view tenant)
    -> std::optional<std::pair<JobTypes::iterator, Lanes::iterator>> {
  auto type = types_.find(job_type);
  if (type != types_.end()) {
    if (const auto lane = type->second.lanes.find(tenant); lane != type->second.lanes.end()) return {{type, lane}};
  }
  if (lane_room(job_type) == 0) return std::nullopt;
  ++lane_count_;
  if (type == types_.end()) type = types_.try_emplace(std::string(job_type)).first;
  return {{type, type->second.lanes.try_emplace(std::string(tenant)).first}};
}

void ReadAhead::erase_if_idle(JobTypes::iterator type, Lanes::iterator lane) {
  if (!lane->second.is_idle()) return;
  type->second.lanes.erase(lane);
  --lane_count_;
  if (type->second.lanes.empty() && !type->second.has_turn) types_.erase(type);
}

bool ReadAhead::mark_unread(std::string_view job_type, std::string_view tenant, std::string_view key, Range range) {
  const auto found = find_or_add_lane(job_type, tenant);
  if (!found) return false;
  const auto [type, lane] = *found;
  const std::string_view reader = lane->second.reader_of(key);
  lane->second.mark_unread(reader, range);
  wake(type, lane, reader);
  return true;
}

bool ReadAhead::mark_all_unread(std::string_view job_type, std::string_view tenant) {
  const auto found = find_or_add_lane(job_type, tenant);
  if (!found) return false;
  const auto [type, lane] = *found;
  lane->second.mark_unread("", {});
  for (const std::string& key : lane->second.split_keys()) lane->second.mark_unread(key, {});
  wake_all(type, lane);
  return true;
}

void ReadAhead::wake(JobTypes::iterator type, Lanes::iterator lane, std::string_view reader) {
  JobType& waking = type->second;
  if (!lane->second.unread(reader).empty()) {
    if (const auto [id, is_new] = waking.in_turns.emplace(lane->first, reader); is_new) waking.turns.push_back(*id);
  }
  if (!waking.turns.empty() && !std::exchange(waking.has_turn, true)) turns_.push_back(type);
}

void ReadAhead::wake_all(JobTypes::iterator type, Lanes::iterator lane) {
  wake(type, lane, "");
  wake(type, lane, Lane::sweeper);
  for (const std::string& key : lane->second.split_keys()) wake(type, lane, key);
}

/// A job that finishes wakes its own type. Whatever else could make room is noticed at the next count.
void ReadAhead::hold_back(JobTypes::iterator type, Instant now) {
  if (!std::exchange(type->second.is_count_due, true))
    counts_due_.emplace(std::max(now, type->second.may_count_at), type->first);
}

std::size_t ReadAhead::room_bytes(const JobType& type, bool is_served) const {
  if (!is_served) return room_in(memory_bytes_ / 4, bytes_);
  return std::max(room_in(min_type_bytes, type.bytes), room_in(memory_bytes_, bytes_ + type.bytes) / 2);
}

Lane::Conditions ReadAhead::conditions_of(const JobType& type, std::optional<std::size_t> slots,
                                          std::size_t needed_bytes, Instant now) const {
  const std::size_t spare_bytes =
      std::max(room_in(min_type_bytes / 2, type.bytes), room_in(memory_bytes_ / 2, bytes_ + type.bytes) / 2);
  return {slots, slots && spare_bytes < needed_bytes, now};
}

std::optional<Read> ReadAhead::next_read(Instant now) {
  for (; !turns_.empty(); turns_.pop_front()) {
    const auto type = turns_.front();
    if (auto read = next_read_of(type, now)) return read;
    type->second.has_turn = false;
    if (type->second.lanes.empty()) types_.erase(type);
  }
  return std::nullopt;
}

std::optional<Read> ReadAhead::next_read_of(JobTypes::iterator type, Instant now) {
  auto& turns = type->second.turns;
  for (; !turns.empty(); turns.pop_front()) {
    const auto& [tenant, reader] = turns.front();
    const auto found = type->second.lanes.find(tenant);
    // A sweep can end while it waits for its turn.
    if (found == type->second.lanes.end() || found->second.unread(reader).empty()) {
      type->second.in_turns.erase(turns.front());
      continue;
    }
    const Lane& lane = found->second;
    const auto slots = type->second.slots.of(tenant);
    const std::size_t bytes = std::min(room_bytes(type->second, slots.has_value()), max_read_bytes);
    const std::size_t jobs = lane.jobs_to_read(reader, conditions_of(type->second, slots, min_read_bytes, now));
    if (jobs > 0 && bytes >= min_read_bytes) {
      Read read{type->first, tenant, reader == Lane::sweeper ? "" : reader, {}, lane.unread(reader).front()};
      if (reader.empty()) read.skipped_keys.assign(lane.split_keys().begin(), lane.split_keys().end());
      if (reader == Lane::sweeper) read.partitions = lane.swept_partitions();
      read.max_jobs = std::min({jobs, bytes / job_overhead_bytes, max_read_jobs});
      read.max_bytes = bytes;
      return read;
    }
    hold_back(type, now);
    // The lanes keep their places, so that the memory which one frees goes to the one that has waited longest.
    if (jobs > 0 && slots) break;
    type->second.in_turns.erase(turns.front());
  }
  return std::nullopt;
}

std::vector<const JobRow*> ReadAhead::accept(const Read& read, std::span<const JobRow> rows, Instant now) {
  const auto type = turns_.front();
  const auto [tenant, reader] = type->second.turns.front();
  invariant(type->first == read.job_type && tenant == read.tenant, "rows are those of the read whose turn it is");
  const auto lane = type->second.lanes.find(read.tenant);
  const auto slots = type->second.slots.of(read.tenant);

  std::vector<const JobRow*> accepted;
  std::optional<SortKey> next;
  if (rows.size() == read.max_jobs) next = rows.back().sort_key.successor();
  for (const JobRow& row : rows) {
    const auto known = in_flight_.find(row.id.job_id);
    if (!row.is_marker() && known != in_flight_.end() && known->second.run == row.id.run) continue;
    const bool has_memory = !row.is_marker() && room_bytes(type->second, slots.has_value()) > 0;
    const auto fit = has_memory ? lane->second.fit(reader, row, conditions_of(type->second, slots, 1, now))
                                : Lane::Fit::window_is_full;
    if (fit == Lane::Fit::window_is_full) {
      next = row.sort_key;
      break;
    }
    if (fit == Lane::Fit::key_is_split_off) wake(type, lane, row.concurrency_key);
    if (fit != Lane::Fit::fits) continue;
    // A retry can be read before word comes that the run before it is stored.
    if (known != in_flight_.end()) take_out(known);
    add(type, lane, row);
    accepted.push_back(&row);
  }
  lane->second.on_read(reader, next);
  // Not earlier, or a wake above could give it another turn for the range that it has just finished.
  type->second.in_turns.erase(type->second.turns.front());
  type->second.turns.pop_front();
  turns_.pop_front();
  turns_.push_back(type);
  wake(type, lane, reader == Lane::sweeper ? Lane::sweeper : lane->second.reader_of(reader));
  erase_if_idle(type, lane);
  return accepted;
}

bool ReadAhead::accept_polled(std::string_view job_type, std::string_view tenant, const JobRow& row, Instant now) {
  if (row.is_marker() || in_flight_.contains(row.id.job_id)) return false;
  const auto found = find_or_add_lane(job_type, tenant);
  if (!found) return false;
  const auto [type, lane] = *found;
  const auto slots = type->second.slots.of(tenant);
  // Lanes that wait for the type's memory come first.
  if (!lane->second.unread("").empty() || room_bytes(type->second, slots.has_value()) < 2 * min_read_bytes)
    return false;
  const auto fit = lane->second.fit("", row, conditions_of(type->second, slots, 1, now));
  if (fit != Lane::Fit::fits) return false;
  add(type, lane, row);
  return true;
}

void ReadAhead::add(JobTypes::iterator type, Lanes::iterator lane, const JobRow& row) {
  // A key's line has several copies of its name.
  const std::size_t key_bytes = row.concurrency_key.empty() ? 0 : job_overhead_bytes + 3 * row.concurrency_key.size();
  const std::size_t bytes =
      job_overhead_bytes + key_bytes + row.headers.size() + row.variables.size() + row.checkpoint.size();
  const std::int32_t priority = row.sort_key.priority();
  in_flight_.emplace(row.id.job_id, InFlight{type, lane, std::string(row.concurrency_key), bytes, row.id.run, priority,
                                             row.partition});
  lane->second.add(row.concurrency_key, row.concurrency_limit, priority);
  type->second.bytes += bytes;
  bytes_ += bytes;
}

ReadAhead::InFlight ReadAhead::take_out(InFlightJobs::iterator job) {
  InFlight taken = std::move(in_flight_.extract(job).mapped());
  Lane& lane = taken.lane->second;
  lane.remove(taken.key, taken.priority);
  taken.type->second.bytes -= taken.bytes;
  bytes_ -= taken.bytes;
  wake(taken.type, taken.lane, "");
  if (const std::string_view reader = lane.reader_of(taken.key); !reader.empty()) wake(taken.type, taken.lane, reader);
  return taken;
}

void ReadAhead::release(RunId id, Instant now) {
  const auto job = in_flight_.find(id.job_id);
  if (job == in_flight_.end() || job->second.run != id.run) return;
  const InFlight finished = take_out(job);
  finished.lane->second.count_finish(now);
  erase_if_idle(finished.type, finished.lane);
}

void ReadAhead::on_partition_lost(std::int32_t partition) {
  for (auto next = in_flight_.begin(); next != in_flight_.end();) {
    const auto job = next++;
    if (job->second.partition != partition) continue;
    const InFlight lost = take_out(job);
    erase_if_idle(lost.type, lost.lane);
  }
  for (auto& [name, type] : types_) {
    for (auto& [tenant, lane] : type.lanes) lane.on_partition_lost(partition);
  }
}

void ReadAhead::on_partition_gained() {
  for (auto& [name, type] : types_) {
    for (auto& [tenant, lane] : type.lanes) lane.allow_another_window();
  }
}

void ReadAhead::sweep(const PartitionSet& partitions) {
  for (auto type = types_.begin(); type != types_.end(); ++type) {
    for (auto lane = type->second.lanes.begin(); lane != type->second.lanes.end(); ++lane) {
      lane->second.start_sweep(partitions);
      wake(type, lane, Lane::sweeper);
    }
  }
}

std::optional<std::string> ReadAhead::take_type_to_count(Instant now) {
  if (next_count_at() > now) return std::nullopt;
  return std::move(counts_due_.extract(counts_due_.begin()).mapped());
}

void ReadAhead::on_slots_counted(std::string_view job_type, std::optional<Slots> slots, Instant now) {
  const auto type = types_.find(job_type);
  if (type == types_.end()) return;
  JobType& counted = type->second;
  if (slots) counted.slots = std::move(*slots);
  counted.is_count_due = false;
  counted.may_count_at = now + std::max(min_count_interval, count_interval_per_type * std::ssize(counts_due_));
  for (auto lane = counted.lanes.begin(); lane != counted.lanes.end(); ++lane) wake_all(type, lane);
}

}  // namespace jobstream::postgres
