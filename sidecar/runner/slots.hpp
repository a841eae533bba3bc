#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <stop_token>
#include <vector>

#include "codec/base/units.hpp"

namespace jobstream::runner {

/// One capacity for the workers of several job types, which can also be paused. Any thread may call it.
///
/// Every worker is offered all the free slots, since no one knows which type's job comes next. So two jobs can arrive
/// for one slot, and then one of them waits briefly or goes back.
class Slots {
 public:
  /// Changes the capacity of the worker with this index. Each starts with all the slots.
  using SetCapacity = std::function<void(std::size_t worker, std::uint32_t capacity)>;

  Slots(std::size_t worker_count, std::uint32_t capacity, SetCapacity set_capacity);

  /// Returns false if the job should go back, because no slot came free for it in time.
  [[nodiscard]] bool take(std::size_t worker, const std::stop_token& stop);
  /// Call it before the job is reported, so that the worker does not get another job in its place.
  void give_back(std::size_t worker);

  /// Takes no jobs until resume(). Returns false if the slots were paused already.
  bool pause();
  void resume();

 private:
  struct Share {
    std::uint32_t capacity = 0;
    /// Jobs that have a slot or wait for one.
    std::uint32_t jobs = 0;
    /// When it first had to give a job back, if it has started none since.
    Instant passed_over_at = never;
  };

  [[nodiscard]] bool is_turn_of(const Share& share) const;
  void announce();

  const std::uint32_t capacity_;
  const SetCapacity set_capacity_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Share> shares_;
  std::uint32_t jobs_ = 0;
  std::uint32_t running_ = 0;
  bool paused_ = false;
};

}  // namespace jobstream::runner
