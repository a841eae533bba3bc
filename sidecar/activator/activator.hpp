#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "jobstream/broker.hpp"
#include "sidecar/activator/lanes.hpp"
#include "sidecar/activator/outcome_spool.hpp"

namespace jobstream::activator {

/// The stand-in broker. It is not durable: its jobs live in its memory, and are gone when it is.
/// The client library recovers from lost connections; this class limits the open jobs, retries failed ones and counts
/// outcomes.
class Activator {
 public:
  struct Counts {
    [[nodiscard]] std::size_t open() const { return submitted - completed - failed; }

    std::size_t submitted = 0;
    std::size_t completed = 0;
    /// Returned jobs included.
    std::size_t failed = 0;
    std::size_t retried = 0;
  };

  /// `options.on_outcome` is called once for each job, and not for a failure that is retried. It may block, and
  /// the outcome is confirmed when it returns.
  Activator(GatewayStreamer::Options options, std::size_t retries);
  Activator(const Activator&) = delete;
  Activator& operator=(const Activator&) = delete;
  ~Activator();

  /// Offers the job, or defers it while its lane has a backlog. Waits only while the lanes are full, or many outcomes
  /// or retries wait. Throws std::invalid_argument if an offered job has the key.
  void submit(const Offer& offer);
  /// Throws the same if that was so for a deferred job when its turn came. That job has no outcome.
  void check_deferred_keys() const;
  /// Returns true once every job has had its last outcome, or false after `timeout`.
  bool wait(std::chrono::milliseconds timeout);
  /// Cancels the jobs that are still open, and waits for their outcomes.
  void cancel_all();
  [[nodiscard]] Counts counts() const;

  using TypeAndTenant = std::pair<std::string, std::string>;
  /// Of the first few pairs of job type and tenant submitted, those that no worker serves. Each is returned once.
  std::vector<TypeAndTenant> newly_unserved();

 private:
  using Clock = std::chrono::steady_clock;

  struct OfferedJob {
    Lanes::Place place;
    /// Kept only if it may be retried.
    std::unique_ptr<Offer> offer;
    std::size_t retries_used = 0;
  };

  /// Throws Error if the client has given up. The job is then reported as abandoned.
  void offer_admitted(const Offer& offer, Lanes::Place place);
  void offer_successors(Lanes::Place ended);
  bool drop_if_repeated(const Key& key);
  void on_outcome(const Outcome& outcome);
  void report_final_outcomes();
  void retry_when_due();

  std::function<void(const Outcome&)> report_;
  std::size_t retries_;

  /// Taken before `mutex_`, and held until the jobs that the lanes admit are offered, which keeps those in order.
  std::mutex lanes_mutex_;
  std::condition_variable lanes_have_room_;
  Lanes lanes_{{}};

  mutable std::mutex mutex_;
  std::condition_variable all_done_;
  std::condition_variable retry_added_;
  std::condition_variable retry_taken_;
  std::map<Key, OfferedJob> offered_jobs_;
  std::optional<Key> repeated_key_;
  /// By the time each is due. The failure is kept, to be reported if the retry cannot be offered.
  std::multimap<Clock::time_point, Outcome> due_retries_;
  std::map<TypeAndTenant, bool> reported_unserved_;
  Counts counts_;
  bool stopping_ = false;
  bool cancelled_ = false;
  OutcomeSpool final_outcomes_;
  GatewayStreamer streamer_;
  std::thread retrier_;
  std::thread reporter_;
};

}  // namespace jobstream::activator
