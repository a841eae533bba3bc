#pragma once

#include "sidecar/core/jobs/ended_jobs.hpp"
#include "sidecar/core/model/namespace.hpp"
#include "sidecar/core/output/debug_topics.hpp"

namespace jobstream::core {

/// Tells what happens to jobs to those who only watch: the debug topics, and the memory of ended jobs. No job's fate
/// depends on it.
class Journal {
 public:
  Journal(const Clock& clock, DebugTopics& topics) : clock_(clock), topics_(topics) {}

  [[nodiscard]] codec::JobTimes times_of(const Job& job) const;

  // Every job passes these two, so they only ask whether anyone watches.
  void offered(const Broker& broker, const codec::OfferedJob& offer) {
    if (topics_.is_watched()) [[unlikely]]
      publish_offer(broker, offer);
  }
  void pushed(const Job& job) {
    if (topics_.is_watched()) [[unlikely]]
      publish_lease(job, {.name = "pushed", .waited = times_of(job).waited});
  }

  // These three are for a job that has its lease.
  void reclaimed(const Job& job);
  void progressed(const Job& job);
  void finished(const Job& job, const codec::Event& result, codec::JobTimes times);

  void requeued(const Job& job, const Gateway& gateway, std::string_view reason);
  /// Its kept result answers an offer.
  void answered(const Job& job);
  void withdrawn(const Job& job);
  void returned(const Job& job, codec::Returned reason);
  void refused(const Broker& broker, const codec::OfferedJob& offer, codec::Returned reason);

  /// Each broker's latest end of the key. The views last until the next job ends.
  [[nodiscard]] std::vector<codec::EndedJobView> find_recent(const Namespace& space, codec::KeyView key) const;

 private:
  void publish_offer(const Broker& broker, const codec::OfferedJob& offer);
  void publish_result(const Job& job, const codec::Event& result, codec::JobTimes times);
  void publish_lease(const Job& job, codec::DebugEvent event);
  void note_return(const Namespace& space, codec::DebugEvent event, codec::Returned reason, codec::JobTimes times);

  const Clock& clock_;
  DebugTopics& topics_;
  // A flood of successes must not push out the failure that someone is about to ask for.
  EndedJobs completed_;
  EndedJobs failed_or_returned_;
  std::uint64_t ended_count_ = 0;
};

}  // namespace jobstream::core
