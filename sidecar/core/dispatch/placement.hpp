#pragma once

#include "sidecar/core/model/clock.hpp"
#include "sidecar/core/output/outbox.hpp"

namespace jobstream::core {

/// Why a job cannot go out now.
enum class Obstacle : std::uint8_t {
  none,
  held,
  no_worker,
  no_worker_for_tenant,
  not_subscribed,
  workers_busy,
  /// Every gateway with a free slot for it runs another job's last attempt.
  last_attempt,
  pushes_backed_up,
  /// Workers keep handing it back. It pauses, or every stream with a free slot rests.
  backing_off,
  paused,
  /// A worker is free, and its type has used up its rate.
  rate_limited,
  concurrency_limit,
  /// Some gateways that could run it are cordoned, and no other takes jobs.
  cordoned,
};

struct Placement {
  Obstacle obstacle = Obstacle::none;
  /// The worker to push it to, if there is no obstacle.
  WorkerQueueLink* link = nullptr;
};

/// What keeps all of a queue's ready jobs from going out, whichever they are. Without such an obstacle, it names the
/// worker whose turn it is.
Placement find_placement(Queue& queue, const Clock& clock);

/// Says whether an offered job that is not running may go out now and, if not, why. Dispatch and inspection both ask
/// here, and nowhere else. With `only_stream`, no other stream's workers count.
Placement find_placement(const Job& job, const Outbox& outbox, const Clock& clock, Stream* only_stream = nullptr);

}  // namespace jobstream::core

/// The values of `why` in the answer to find_job.
template <>
inline constexpr auto jobstream::codec::names<jobstream::core::Obstacle> = std::to_array<std::string_view>(
    {"none", "held", "no_worker", "no_worker_for_tenant", "not_subscribed", "workers_busy", "last_attempt",
     "pushes_backed_up", "backing_off", "paused", "rate_limited", "concurrency_limit", "cordoned"});
