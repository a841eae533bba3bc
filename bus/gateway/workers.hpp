#pragma once

#include <boost/core/null_deleter.hpp>
#include <map>

#include "bus/gateway/slot_queue.hpp"
#include "codec/messages/requests.hpp"

namespace jobstream::bus {

/// One capacity, and the tasks that wait for it. Each worker has its own, unless it shares another's.
struct Slots {
  [[nodiscard]] bool has_free() const { return running < capacity; }
  [[nodiscard]] std::uint32_t free_count() const { return has_free() ? capacity - running : 0; }

  /// Unique in the gateway.
  std::uint64_t number = 0;
  /// The workers that take jobs for these slots, which excludes removed ones.
  std::vector<LocalWorker*> workers;
  std::uint32_t capacity = 0;
  std::uint32_t running = 0;
  /// There are more jobs on offer than can start, so the workers are paused at every sidecar.
  bool saturated = false;
  /// How many tasks have started while paused, within one saturation_delay.
  std::uint64_t recent_starts = 0;
  Instant counting_since;
  Instant last_start_at;
  /// The TaskTable keeps it.
  SlotQueue queue;
};

struct LocalWorker : TableHook, std::enable_shared_from_this<LocalWorker> {
  [[nodiscard]] codec::KeyView key() const { return {0, id}; }
  [[nodiscard]] Millis lease() const { return registration.properties.lease; }
  /// What the sidecars are told.
  [[nodiscard]] std::uint32_t advertised_capacity() const { return slots->saturated || removed ? 0 : slots->capacity; }

  std::string id;
  codec::Registration registration;
  bool auto_extend = false;
  bool reclaim_grows = false;
  WorkerContext context;
  std::shared_ptr<Slots> slots;
  bool removed = false;
  /// It has taken over the kept results of a removed worker, since a reclaim needs one. The application never sees it.
  bool is_stand_in = false;

  Instant extend_at = never;
  Instant due_at = never;
  SetHook by_due;

  // The TaskTable keeps these.
  LinkedList<Task, &Task::in_worker> tasks;
  LinkedList<Task, &Task::in_worker> kept;
};

/// Owns a gateway's workers, with their slots and timers.
///
/// Every sidecar is told a worker's whole capacity, so that one busy broker can use it all. What several push beyond
/// it is queued in the gateway, but only briefly: a worker that cannot keep up is paused at all of them.
class Workers {
 public:
  using Ref = std::shared_ptr<LocalWorker>;

  /// How long a job may be queued. Workers with jobs much shorter than this never pay for a pause.
  static constexpr Millis saturation_delay{20};

  /// These two throw std::invalid_argument.
  LocalWorker& add(Worker worker, const WorkerContext& context);
  LocalWorker& set_capacity(std::string_view id, std::uint32_t capacity);
  /// The worker stays until erase(). Throws std::invalid_argument.
  LocalWorker& remove(std::string_view id);
  /// It has no tasks but kept ones. Returns its context.
  WorkerContext erase(LocalWorker& worker);
  std::vector<WorkerContext> take_all_contexts();

  void take_slot(LocalWorker& worker, Instant now);
  static void free_slot(LocalWorker& worker) { --worker.slots->running; }
  /// Call it once the queued tasks have had their chance of a free slot.
  void note_free_slot(LocalWorker& worker) {
    if (worker.slots->saturated && worker.slots->has_free()) hungry_.push_back(worker.slots);
  }
  /// The saturated slots of which one has come free.
  std::vector<std::shared_ptr<Slots>> take_hungry() { return std::exchange(hungry_, {}); }
  /// Returns whether it has been paused just now.
  bool pause_if_due(LocalWorker& worker, Instant now);
  void resume(Slots& slots);
  void set_sidecar_count(std::size_t count) { sidecar_count_ = count; }
  /// How many registrations can each fill these slots. Pausing full workers helps only if there is more than one.
  [[nodiscard]] std::size_t source_count(const Slots& slots) const { return sidecar_count_ * slots.workers.size(); }

  /// Makes sure that the worker's leases are extended in time.
  void schedule_extension(LocalWorker& worker, Instant now);
  /// Sets the worker's timer for its next extension or pause.
  void schedule(LocalWorker& worker);
  /// A worker whose timer has fired, or null.
  LocalWorker* take_due(Instant now);
  [[nodiscard]] Instant next_due() const { return due_.empty() ? never : due_.front().due_at; }

  /// The workers whose registration the sidecars must be told, in the order of the changes.
  std::vector<Ref> take_changed() { return std::exchange(changed_, {}); }
  [[nodiscard]] LocalWorker* find(std::string_view id) const { return index_.find({0, id}); }
  [[nodiscard]] const std::map<std::string, Ref, std::less<>>& all() const { return workers_; }

 private:
  [[nodiscard]] LocalWorker& live_worker(std::string_view id) const;
  void announce(LocalWorker& worker) { changed_.push_back(worker.shared_from_this()); }
  void announce(const Slots& slots);
  [[nodiscard]] std::string make_id(std::string_view prefix);
  LocalWorker& insert(const std::string& id, codec::Registration registration, std::shared_ptr<Slots> slots);
  [[nodiscard]] std::shared_ptr<Slots> make_slots(std::uint32_t capacity);
  [[nodiscard]] Instant pause_at(const LocalWorker& worker) const;

  std::map<std::string, Ref, std::less<>> workers_;
  /// The same workers, for a push to find among thousands.
  KeyedTable<LocalWorker, boost::null_deleter> index_;
  SortedList<LocalWorker, &LocalWorker::by_due, &LocalWorker::due_at> due_;
  std::vector<Ref> changed_;
  std::vector<std::shared_ptr<Slots>> hungry_;
  std::uint64_t ids_made_ = 0;
  std::uint64_t slots_made_ = 0;
  std::size_t sidecar_count_ = 0;
};

}  // namespace jobstream::bus
