#pragma once

#include <atomic>
#include <unordered_map>
#include <variant>

#include "sidecar/activator/postgres/holdings.hpp"
#include "sidecar/activator/postgres/inbox.hpp"
#include "sidecar/activator/postgres/job_row.hpp"
#include "sidecar/activator/postgres/options.hpp"

namespace jobstream::postgres {

class Partition;

struct OutcomeReport {
  std::weak_ptr<Partition> partition;
  RunId id;
  Attempts attempts;
  Outcome outcome;
};

struct ProgressReport {
  std::weak_ptr<Partition> partition;
  RunId id;
  Variables checkpoint;
};

/// What the sidecar has said, and the database must store.
using Report = std::variant<OutcomeReport, ProgressReport, Control>;

/// One term of one partition, as a broker of the sidecar. Make it with std::make_shared. Any thread may use it.
class Partition : public std::enable_shared_from_this<Partition> {
 public:
  struct Tenure {
    std::int32_t number = 0;
    std::int64_t term = 0;
    /// An earlier holder may have offered the jobs up to this ID.
    std::int64_t last_inherited_id = 0;
  };

  /// Of `options`, only those that all partitions share need be set.
  Partition(Tenure tenure, StreamerGroup& group, GatewayStreamer::Options options, Inbox<Report>& reports,
            Holdings& holdings);

  [[nodiscard]] std::int32_t number() const { return tenure_.number; }
  [[nodiscard]] std::int64_t term() const { return tenure_.term; }
  [[nodiscard]] bool is_closed() const { return is_closed_; }

  void offer(const std::string& job_type, const std::string& tenant, const JobRow& row);
  /// Stops a job that was cancelled in the database, wherever it runs. An outcome follows. It is safe to repeat.
  void cancel(std::int64_t job_id);
  /// Lets the gateway forget a result, once the commit that stored it is done.
  void confirm(RunId id, const Outcome& outcome);
  /// Running jobs go on, and results that are not confirmed stay in their gateways, for the next holder.
  void close();

 private:
  struct Offered {
    std::uint32_t run = 0;
    Attempts attempts{};
  };

  GatewayStreamer::Options complete(GatewayStreamer::Options options);
  void on_notice(const Notice& notice);
  void on_outcome(const Outcome& outcome);
  void on_progress(const Key& key, const Variables& checkpoint);
  [[nodiscard]] std::optional<Offered> find(std::int64_t job_id);
  void send(const Offer& offer);

  Tenure tenure_;
  Inbox<Report>& reports_;
  Holdings& holdings_;
  std::atomic<bool> is_closed_ = false;
  std::mutex mutex_;
  /// From the offer until the confirmation.
  std::unordered_map<std::int64_t, Offered> offered_;
  GatewayStreamer streamer_;
};

}  // namespace jobstream::postgres
