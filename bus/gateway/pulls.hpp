#pragma once

#include <list>

#include "bus/gateway/sidecar_link.hpp"

namespace jobstream::bus {

/// Fills the free slots of paused workers. Resuming a worker for one slot would draw its whole capacity from every
/// sidecar, and for every worker that shares the slots. So each sidecar is asked what waits there, and only
/// the most urgent jobs are pulled, the oldest first.
class Pulls {
 public:
  Pulls(std::list<SidecarLink>& links, Workers& workers) : links_(links), workers_(workers) {}

  /// Without pulls, a worker is resumed as soon as it has a free slot.
  void set_enabled(bool enabled) { enabled_ = enabled; }
  /// Sends peeks and pulls, and resumes the workers that have caught up.
  void advance(Instant now);
  [[nodiscard]] Instant next_due() const;
  /// Call it before the link is destroyed.
  void forget(const SidecarLink& link);

 private:
  /// How long a sidecar may keep a free slot waiting.
  static constexpr Millis patience{50};

  struct Candidate {
    /// Lower for the job that is to start sooner.
    [[nodiscard]] auto rank() const { return std::pair(-std::int64_t{priority}, offered_at); }

    codec::Priority priority = 0;
    Instant offered_at;
    SidecarLink* link = nullptr;
    Workers::Ref worker;
  };

  /// One peek at every sidecar, for each worker.
  struct Round {
    Instant ends_at;
    std::uint32_t wanted = 0;
    std::size_t unanswered = 0;
    std::vector<Candidate> candidates{};
  };

  /// Slots that are promised to pulled jobs.
  struct Reservation {
    Instant ends_at;
    std::uint32_t slots = 0;
    const SidecarLink* link = nullptr;
    /// Which of the link's sessions was asked.
    std::uint64_t session = 0;
    /// The last push that can hold the jobs, once the sidecar has said so.
    std::optional<std::uint64_t> seq{};
  };

  /// Saturated slots of which one has been free.
  struct Hunger {
    std::shared_ptr<Slots> slots;
    // A reply's callback shares these, since it may come after they have ended.
    std::shared_ptr<Round> round{};
    std::vector<std::shared_ptr<Reservation>> reservations{};
  };

  /// Returns false once there is nothing more to do for the slots.
  bool feed(Hunger& hunger, Instant now);
  /// Returns false if no sidecar can be asked.
  bool peek(Hunger& hunger, std::uint32_t count, Instant now);
  void pull(Hunger& hunger, std::vector<Candidate> candidates, std::uint32_t free_count, Instant now);
  [[nodiscard]] static std::uint32_t unreserved_slots(const Hunger& hunger);
  [[nodiscard]] static bool can_ask(const SidecarLink& link, Instant now);
  [[nodiscard]] bool has_short_jobs(const Slots& slots, Instant now) const;

  std::list<SidecarLink>& links_;
  Workers& workers_;
  /// By the slots' number.
  std::map<std::uint64_t, Hunger> hungry_;
  bool enabled_ = false;
};

}  // namespace jobstream::bus
