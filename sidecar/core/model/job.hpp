#pragma once

#include <memory>

#include "codec/base/intrusive.hpp"
#include "codec/base/keyed_table.hpp"
#include "codec/base/pool.hpp"
#include "sidecar/core/model/back_off.hpp"
#include "sidecar/core/model/concurrency_key.hpp"
#include "sidecar/core/model/receipt.hpp"

namespace jobstream::core {

class Job;
struct BrokerRecord;
struct Lease;
struct Queue;

/// docs/architecture.md has the diagram. Whether a broker has offered the job is a separate fact.
enum class JobState : std::uint8_t {
  /// It goes out when a worker is free. Without an offer it is a tombstone, which remembers the lost leases.
  waiting,
  /// It may still be running at a gateway, which gets some time to reclaim it. Or it is backing off.
  held,
  /// It has a lease. Without an offer, the protocol calls the lease unmatched.
  running,
  /// Its result is kept until the broker offers it again.
  finished,
  /// It has had its final event. This tombstone refuses a gateway that comes back to reclaim it.
  closed,
};

/// When a hold, a kept result or a tombstone runs out.
struct JobTimer {
  Job* job = nullptr;
  Instant due_at;
  /// When it would be due if its broker's roll call were over.
  Instant own_due_at;
  SetHook by_due{};
};

struct KeptResult {
  /// The final event, encoded.
  std::string event;
  Provenance provenance;
  Reporter reporter{};
  /// Of its run, unless a broker has been told the result here.
  Instant started_at = never;
  /// A broker was told of it, and may have stored it without confirming.
  bool may_be_stored = false;
  bool is_failure = false;
  /// The longest that it is kept for a broker that is back, but has yet to offer it.
  Instant expires_at{};
};

/// The one record of a broker name and key. Only Lifecycle changes it. The key's text, and an offer's headers and
/// variables, follow it in the same allocation, so the record moves when it gains or loses an offer.
class Job : public TableHook {
 public:
  /// What a job costs beyond its payload: this object, its table entry, and its lease while it runs.
  static constexpr std::size_t overhead_bytes = 192;

  [[nodiscard]] JobState state() const { return state_; }
  [[nodiscard]] BrokerRecord& broker() const { return *broker_; }
  [[nodiscard]] codec::KeyView key() const { return {key_number_, {payload(), key_bytes_}}; }
  [[nodiscard]] codec::RunId run() const { return run_; }
  [[nodiscard]] std::size_t cost_bytes() const { return overhead_bytes + payload_bytes() + steering_bytes(); }
  /// What its priority and its extras can cost, which is if no other job shares that priority or its concurrency key.
  [[nodiscard]] std::size_t steering_bytes() const {
    constexpr std::size_t priority_level_bytes = 96;
    const std::size_t bytes = priority_ != 0 ? priority_level_bytes : 0;
    if (!extras_) return bytes;
    return bytes + sizeof(JobExtras) + checkpoint().size() + extras_->key_bytes;
  }
  [[nodiscard]] const JobExtras* extras() const { return extras_.get(); }
  [[nodiscard]] ConcurrencyKey* concurrency_key() const { return extras_ ? extras_->key : nullptr; }
  /// Both are empty if it has none.
  [[nodiscard]] std::string_view concurrency_key_text() const {
    return concurrency_key() != nullptr ? concurrency_key()->text() : std::string_view();
  }
  [[nodiscard]] std::string_view checkpoint() const {
    return extras_ && extras_->checkpoint ? *extras_->checkpoint : std::string_view();
  }
  [[nodiscard]] bool keeps_place() const { return extras_ && extras_->keeps_place; }
  [[nodiscard]] std::uint32_t lost_leases() const { return lost_leases_; }
  [[nodiscard]] bool is_on_last_attempt() const { return on_last_attempt_; }
  [[nodiscard]] bool is_tombstone() const {
    return state_ == JobState::closed || (state_ == JobState::waiting && !is_offered());
  }

  /// Set exactly while it is running.
  [[nodiscard]] Lease* lease() const { return lease_; }
  /// Set exactly while it is finished.
  [[nodiscard]] const KeptResult* result() const { return result_.get(); }

  /// The broker's current session has offered it, and is owed a final event. The rest describe that offer.
  [[nodiscard]] bool is_offered() const { return queue_ != nullptr; }
  [[nodiscard]] Queue& queue() const { return *queue_; }
  [[nodiscard]] std::string_view headers() const { return {payload() + key_bytes_, headers_bytes_}; }
  [[nodiscard]] std::string_view variables() const {
    return {payload() + key_bytes_ + headers_bytes_, variables_bytes_};
  }
  [[nodiscard]] codec::Priority priority() const { return priority_; }
  /// Or when it was last released. No two jobs have the same.
  [[nodiscard]] Instant offered_at() const { return offered_at_; }
  [[nodiscard]] Instant first_offered_at() const { return extras_ ? extras_->place.order : offered_at_; }
  [[nodiscard]] Place<Instant> place() const { return {priority_, offered_at_}; }
  /// It waits, and its concurrency key has no room for it.
  [[nodiscard]] bool is_blocked() const {
    return concurrency_key() != nullptr && state_ == JobState::waiting && !extras_->is_admitted;
  }
  [[nodiscard]] std::uint32_t attempt() const { return attempt_; }
  [[nodiscard]] bool names_stream() const { return names_stream_; }
  /// Workers keep handing it back, so it pauses each time, and goes to no stream that rests.
  [[nodiscard]] bool is_bouncing() const { return bounces_ > back_off::free_bounces; }
  /// It is held for such a pause.
  [[nodiscard]] bool is_backing_off() const { return is_backing_off_; }

  /// It is offered, and waiting or held.
  [[nodiscard]] bool is_queued() const { return is_queued_; }

  ListHook in_queue{};

 private:
  friend class Backlog;
  friend class Lifecycle;
  friend class jobstream::Pool;

  Job() = default;
  static Pooled<Job> make(Pool& pool, BrokerRecord& broker, codec::KeyView key, std::string_view headers = {},
                          std::string_view variables = {});
  /// Whether the record knows something that a new offer would not tell it.
  [[nodiscard]] bool has_past() const { return lost_leases_ > 0 || follows_another_run_ || keeps_place(); }
  [[nodiscard]] std::size_t payload_bytes() const {
    return std::size_t{key_bytes_} + headers_bytes_ + variables_bytes_;
  }
  [[nodiscard]] const char* payload() const { return reinterpret_cast<const char*>(this + 1); }

  BrokerRecord* broker_ = nullptr;
  Queue* queue_ = nullptr;
  Lease* lease_ = nullptr;
  /// Set exactly while it is held, finished or a tombstone.
  std::unique_ptr<JobTimer> timer_;
  std::unique_ptr<KeptResult> result_;
  std::unique_ptr<JobExtras> extras_;
  Instant offered_at_;
  std::uint64_t key_number_ = 0;
  std::uint32_t headers_bytes_ = 0;
  std::uint32_t variables_bytes_ = 0;
  codec::RunId run_ = codec::unknown_run;
  std::uint32_t attempt_ = 0;
  codec::Priority priority_ = 0;
  std::uint16_t lost_leases_ = 0;
  std::uint8_t key_bytes_ = 0;
  std::uint8_t bounces_ = 0;
  /// Counts up to the free ones. Any more are bounces.
  std::uint8_t declines_ = 0;
  JobState state_ = JobState::waiting;
  /// The Backlog keeps this one.
  bool is_queued_ : 1 = false;
  bool names_stream_ : 1 = false;
  bool is_backing_off_ : 1 = false;
  /// It has lost a lease, and losing one more would exhaust its attempts.
  bool on_last_attempt_ : 1 = false;
  /// Its latest lease counts as lost, and a reclaim would take that back.
  bool lost_latest_lease_ : 1 = false;
  /// A gateway without a lease may have this run, because it lost one or had it from an earlier sidecar.
  bool may_run_elsewhere_ : 1 = false;
  /// A gateway may still have the run before this one, so the record must leave a tombstone when it ends.
  bool follows_another_run_ : 1 = false;
  /// An operator has closed it, which its broker may not have heard.
  bool was_cancelled_ : 1 = false;
};

}  // namespace jobstream::core
