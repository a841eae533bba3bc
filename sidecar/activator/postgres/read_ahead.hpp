#pragma once

#include <deque>
#include <span>
#include <unordered_map>

#include "sidecar/activator/postgres/job_row.hpp"
#include "sidecar/activator/postgres/lane.hpp"

namespace jobstream::postgres {

/// The arguments of one call of `jobstream.read_lane`.
struct Read {
  std::string job_type;
  std::string tenant;
  /// Empty unless it reads one concurrency key.
  std::string only_key;
  std::vector<std::string> skipped_keys;
  Range range;
  /// Of the partitions that the pod holds, it reads those in here.
  PartitionSet partitions = PartitionSet().set();
  std::size_t max_jobs = 0;
  std::size_t max_bytes = 0;
};

/// How many of a type's jobs its workers can run at once.
struct Slots {
  /// Absent if no worker serves the tenant.
  [[nodiscard]] std::optional<std::size_t> of(std::string_view tenant) const;

  std::map<std::string, std::size_t, std::less<>> by_tenant;
  std::optional<std::size_t> for_all_tenants;
};

/// Decides which pending jobs a pod reads, and remembers those in flight: read, and without a stored outcome. Nothing
/// in the database marks them, so this is what keeps a job from being offered twice. It has no I/O and no clock.
///
/// Memory is shared so that jobs which cannot run keep out none that can. Lanes that no worker serves are read only
/// while three quarters of it are free. A type takes no more than it leaves free, but always gets a small share. Once
/// it has half of that, its memory is *tight*, and only jobs that could start soon are read.
class ReadAhead {
 public:
  static constexpr std::size_t max_lanes = 100'000;
  /// What a job in flight costs here and in the broker client, beside its payload.
  static constexpr std::size_t job_overhead_bytes = 512;
  static constexpr std::size_t min_type_bytes = 256 * kibibyte;

  explicit ReadAhead(std::size_t memory_bytes) : memory_bytes_(memory_bytes) {}

  /// Says that due jobs of this concurrency key, or of none, may be in the range. Returns false if that needs a
  /// lane, and the type has no room for one.
  [[nodiscard]] bool mark_unread(std::string_view job_type, std::string_view tenant, std::string_view key, Range range);
  /// The same for any job of the lane.
  [[nodiscard]] bool mark_all_unread(std::string_view job_type, std::string_view tenant);

  /// How many more lanes the type may have. It takes no more than it leaves free.
  [[nodiscard]] std::size_t lane_room(std::string_view job_type) const;

  /// Types take turns, and so do the lanes of a type. If the read fails, just ask again.
  std::optional<Read> next_read(Instant now);
  /// Takes the rows of the read that next_read() has just returned, and returns those to offer.
  std::vector<const JobRow*> accept(const Read& read, std::span<const JobRow> rows, Instant now);
  /// Takes a job that a poll has brought, if it fits and no unread one could be ahead of it. It is then to be offered.
  /// Otherwise mark it as unread, before the poll's next job. Those must come in the order of their sort keys.
  [[nodiscard]] bool accept_polled(std::string_view job_type, std::string_view tenant, const JobRow& row, Instant now);
  /// The run's outcome is stored. Do not call it during a read or a poll, whose snapshot may still have the run.
  void release(RunId id, Instant now);

  void on_partition_lost(std::int32_t partition);
  /// The partition's running jobs must be offered at once, however full the windows are, or their results could expire.
  void on_partition_gained();
  /// Starts a Sweep in each lane. Call it once a scan has marked the lanes of these partitions.
  void sweep(const PartitionSet& partitions);

  /// A type that has been held back, and whose slots it is time to count again. Answer with on_slots_counted().
  std::optional<std::string> take_type_to_count(Instant now);
  /// Without `slots`, the last count stands.
  void on_slots_counted(std::string_view job_type, std::optional<Slots> slots, Instant now);
  [[nodiscard]] Instant next_count_at() const { return counts_due_.empty() ? never : counts_due_.begin()->first; }

  [[nodiscard]] std::size_t jobs_in_flight() const { return in_flight_.size(); }
  [[nodiscard]] std::size_t bytes_in_flight() const { return bytes_; }
  [[nodiscard]] std::size_t lane_count() const { return lane_count_; }

 private:
  /// A tenant, and a reader of its lane.
  using ReaderId = std::pair<std::string, std::string>;
  using Lanes = std::map<std::string, Lane, std::less<>>;

  struct JobType {
    Lanes lanes;
    std::size_t bytes = 0;
    /// The readers that may have room, in turn. Each has an unread range.
    std::deque<ReaderId> turns;
    std::set<ReaderId> in_turns;
    bool has_turn = false;
    Slots slots;
    Instant may_count_at{};
    bool is_count_due = false;
  };
  using JobTypes = std::map<std::string, JobType, std::less<>>;

  struct InFlight {
    JobTypes::iterator type;
    Lanes::iterator lane;
    std::string key;
    std::size_t bytes = 0;
    std::uint32_t run = 0;
    std::int32_t priority = 0;
    std::int32_t partition = 0;
  };
  using InFlightJobs = std::unordered_map<std::int64_t, InFlight>;

  std::optional<std::pair<JobTypes::iterator, Lanes::iterator>> find_or_add_lane(std::string_view job_type,
                                                                                 std::string_view tenant);
  void erase_if_idle(JobTypes::iterator type, Lanes::iterator lane);
  void wake(JobTypes::iterator type, Lanes::iterator lane, std::string_view reader);
  void wake_all(JobTypes::iterator type, Lanes::iterator lane);
  void hold_back(JobTypes::iterator type, Instant now);
  std::optional<Read> next_read_of(JobTypes::iterator type, Instant now);
  [[nodiscard]] std::size_t room_bytes(const JobType& type, bool is_served) const;
  [[nodiscard]] Lane::Conditions conditions_of(const JobType& type, std::optional<std::size_t> slots,
                                               std::size_t needed_bytes, Instant now) const;
  void add(JobTypes::iterator type, Lanes::iterator lane, const JobRow& row);
  InFlight take_out(InFlightJobs::iterator job);

  std::size_t memory_bytes_;
  std::size_t bytes_ = 0;
  std::size_t lane_count_ = 0;
  JobTypes types_;
  /// A type is not erased while it is in here.
  std::deque<JobTypes::iterator> turns_;
  std::multimap<Instant, std::string> counts_due_;
  InFlightJobs in_flight_;
};

}  // namespace jobstream::postgres
