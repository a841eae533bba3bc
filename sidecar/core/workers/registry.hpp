#pragma once

#include "sidecar/core/queues/backlog.hpp"

namespace jobstream::core {

/// Owns the workers and streams, and keeps each worker among the free workers exactly while it can take a job.
class Registry {
 public:
  Registry(Backlog& backlog, Profiles& profiles, std::size_t max_workers, std::uint64_t first_stream)
      : backlog_(backlog), profiles_(profiles), max_workers_(max_workers), next_stream_(first_stream) {}

  /// Returns the stream's number.
  std::uint64_t add(Gateway& gateway, std::string_view worker_id, const codec::AddWorker& request);

  /// These return how many workers they removed.
  std::size_t remove(Gateway& gateway, std::string_view worker_id);
  std::size_t remove_stream(Gateway& gateway, const codec::Registration& registration);
  std::size_t remove_all(Gateway& gateway);

  /// Only the workers of a gateway that is subscribed and not cordoned take jobs.
  void set_subscribed(Gateway& gateway, bool subscribed) { set_standing(gateway, subscribed, gateway.is_cordoned); }
  void set_cordoned(Gateway& gateway, bool is_cordoned) { set_standing(gateway, gateway.subscribed, is_cordoned); }
  void set_capacity(Worker& worker, std::uint32_t capacity);
  /// A worker that is still free afterwards goes behind the other free ones.
  void take_slot(Worker& worker, std::uint16_t tenant_index);
  void revoke_slot(Worker& worker);
  /// May destroy a removed worker.
  void free_slot(Worker& worker, bool was_revoked);

  /// Keeps bouncing jobs from a stream that has handed one back.
  void rest(Stream& stream, std::uint32_t bounces, Instant now);
  void end_rests(Instant now);
  [[nodiscard]] Instant next_rest_end() const { return resting_.empty() ? never : resting_.front().rests_until; }

  /// Removed workers with unreported leases included.
  [[nodiscard]] std::size_t worker_count() const { return worker_count_; }

 private:
  Stream& stream_for(Gateway& gateway, const codec::Registration& registration, JobType& type);
  void remove(Worker& worker);
  std::size_t remove(Stream& stream);
  void erase_if_unused(Worker& worker);
  void set_standing(Gateway& gateway, bool subscribed, bool is_cordoned);
  void update_availability(Worker& worker);

  Backlog& backlog_;
  Profiles& profiles_;
  SortedList<Stream, &Stream::by_rest_end, &Stream::rests_until> resting_;
  std::size_t max_workers_;
  std::size_t worker_count_ = 0;
  std::uint64_t next_stream_;
  std::uint64_t last_turn_ = 0;
};

}  // namespace jobstream::core
