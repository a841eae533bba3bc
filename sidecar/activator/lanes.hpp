#pragma once

#include <memory>
#include <unordered_map>

#include "jobstream/broker.hpp"
#include "sidecar/activator/page_queue.hpp"

namespace jobstream::activator {

/// Decides which jobs are offered now, and defers the others, so that reading can go on past a backlog.
///
/// A lane is the jobs that must start in order: those of one type, priority and concurrency key, or tenant if they
/// have no key. Each lane has its own share, so a job never waits here for one that it could overtake in the sidecar.
/// A lane with deferred jobs always has an admitted one, whose end lets the next go.
class Lanes {
  struct Lane {
    std::size_t admitted_jobs = 0;
    std::size_t payload_bytes = 0;
    /// Null unless it has any.
    std::unique_ptr<PageQueue> deferred;
  };
  using NamedLane = std::pair<const std::string, Lane>;

 public:
  /// What a lane may have admitted at once.
  struct Share {
    std::size_t jobs = 0;
    std::size_t payload_bytes = 0;
  };

  struct Limits {
    Share share{100'000, 64 * mebibyte};
    /// Once half of the memory is in use, which leaves the other half to lanes that are yet to come.
    Share reduced_share{1024, 4 * mebibyte};
    std::size_t memory_bytes = 256 * mebibyte;
    std::size_t file_bytes = 1024 * mebibyte;
  };

  /// An admitted job's part of its lane's share.
  struct Place {
    NamedLane* lane = nullptr;
    std::size_t payload_bytes = 0;
  };

  struct Admitted {
    Offer offer;
    Place place;
  };

  explicit Lanes(Limits limits) : limits_(limits) {}

  /// Returns nothing if the job is deferred.
  std::optional<Place> add(const Offer& offer);
  /// Returns the deferred jobs that follow the one that has ended, in order.
  std::vector<Admitted> leave(Place place);
  /// Whether no more jobs should be added until some have left.
  [[nodiscard]] bool is_full() const;

 private:
  [[nodiscard]] std::size_t memory_bytes() const { return estimated_bytes_ + pages_.memory_bytes(); }
  [[nodiscard]] bool has_room(const Lane& lane) const;
  Place admit(const Offer& offer, NamedLane& lane);

  Limits limits_;
  PageStore pages_;
  std::unordered_map<std::string, Lane> lanes_;
  /// Of the lanes and the admitted jobs, here and in the client library.
  std::size_t estimated_bytes_ = 0;
};

}  // namespace jobstream::activator
