#pragma once

#include "sidecar/activator/postgres/context.hpp"
#include "sidecar/activator/postgres/job_feed.hpp"
#include "sidecar/activator/postgres/waiting.hpp"

namespace jobstream::postgres {

/// Opens a Partition for each that the pod holds, and offers it the jobs that it reads. It writes nothing.
class Reader {
 public:
  explicit Reader(Context& context) : context_(context) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  /// The partitions stay open afterwards, so that the Writer can confirm what it still has.
  void run(const StopFlag& stop);

 private:
  /// Returns when the next turn is due.
  Instant turn();
  void close_lost_partitions(const Terms& held);
  void open_gained_partitions(const Terms& held);
  void release_stored_runs();
  void listen();
  void take_hints();
  void poll();
  void count_slots();
  bool read_jobs(const Read& read);
  [[nodiscard]] Statement select_holds() const;
  void offer(const std::string& job_type, const std::string& tenant, const JobRow& row);

  Context& context_;
  Database database_{context_.options.database_url};
  ReadAhead read_ahead_{context_.options.job_memory_bytes};
  /// Absent after an error, when what it knew may no longer hold.
  std::optional<JobFeed> feed_;
  Terms terms_;
  std::map<std::int32_t, std::shared_ptr<Partition>> partitions_;
  Instant next_poll_at_{};
  /// Those that came from another pod, until a scan has ended.
  PartitionSet partitions_to_sweep_;
  Millis poll_delay_{0};
  bool has_told_of_pooler_ = false;
};

}  // namespace jobstream::postgres
