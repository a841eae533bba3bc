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

  using OnJob = std::function<void(const std::string& job_type, const std::string& tenant, const JobRow&)>;

  JobFeed(Database& database, ReadAhead& read_ahead) : database_(database), read_ahead_(read_ahead) {}

  /// A poll brings a few small jobs whole, and passes on those that need no read. `select_holds` says whether the
  /// terms are current.
  News poll(const Terms& held, Statement select_holds, const OnJob& offer);
  /// The time of the last poll. The next one finds the jobs that are due later, so reads leave those out.
  [[nodiscard]] const Parameter& due_by() const { return last_poll_->time; }

  void request_scan() { is_scan_wanted_ = true; }
  /// Takes one step of a scan, if one is wanted. Returns whether it did.
  bool scan();

 private:
  struct Poll {
    Parameter snapshot;
    Parameter time;
    std::string server_started_at;
  };
  using LaneName = std::pair<std::string, std::string>;
  /// The scan of a type that has more lanes than there is room for. It goes on as they drain.
  struct TypeScan {
    std::string last_tenant{};
    bool is_wanted_again = false;
  };

  void take_jobs(const Result& jobs, bool are_terms_current, const OnJob& offer);
  Result lanes_after(const LaneName& last, std::size_t max_lanes);
  void scan_all_types();
  bool scan_a_crowded_type();
  void on_no_room(const std::string& job_type, const std::string& last_tenant);

  Database& database_;
  ReadAhead& read_ahead_;
  std::optional<Poll> last_poll_;
  bool is_scan_wanted_ = false;
  /// During a scan, the last lane that it has marked.
  std::optional<LaneName> scanned_to_;
  std::map<std::string, TypeScan> crowded_types_;
  Instant next_scan_at_{};
  log::Throttle limit_lines_;
};

}  // namespace jobstream::postgres
