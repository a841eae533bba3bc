#pragma once

#include "sidecar/activator/postgres/database.hpp"
#include "sidecar/activator/postgres/holdings.hpp"
#include "sidecar/activator/postgres/read_ahead.hpp"
#include "sidecar/server/log.hpp"

namespace jobstream::postgres {

/// Tells a ReadAhead where unread jobs are. A *poll* lists the jobs that have become due since the poll before. Where
/// that cannot say enough, a *scan* lists all lanes, to be read from their start.
class JobFeed {
 public:
  struct Cancellation {
    std::int32_t partition;
    std::int64_t job_id;
  };
  struct News {
    bool has_jobs = false;
    std::vector<Cancellation> cancellations{};
  };

  JobFeed(Database& database, ReadAhead& read_ahead) : database_(database), read_ahead_(read_ahead) {}

  News poll(const Terms& held);
  /// The time of the last poll. The next one finds the jobs that are due later, so reads leave those out.
  [[nodiscard]] const Parameter& due_by() const { return last_poll_->time; }

  void request_scan() { is_scan_wanted_ = true; }
  /// Takes one step of a scan, if one is wanted. Returns whether another could follow at once.
  bool scan();

 private:
  struct Poll {
    Parameter snapshot;
    Parameter time;
    std::string server_started_at;
  };
  using LaneName = std::pair<std::string, std::string>;

  void mark_unread(const Result& jobs);

  Database& database_;
  ReadAhead& read_ahead_;
  std::optional<Poll> last_poll_;
  bool is_scan_wanted_ = false;
  /// During a scan, the last lane that it has marked.
  std::optional<LaneName> scanned_to_;
  Instant next_scan_at_{};
  log::Throttle limit_lines_;
};

}  // namespace jobstream::postgres
