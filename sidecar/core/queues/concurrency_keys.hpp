#pragma once

#include "sidecar/core/queues/backlog.hpp"

namespace jobstream::core {

/// Owns the concurrency keys, and the line of waiting jobs at each.
///
/// The first of a line, for which the limit has room, are admitted: they are ready in their queues like any other job.
/// The rest are blocked, and the Backlog keeps them out of the way. A change only notes that its key is out of balance,
/// so that a job which is between two states does not lose its turn. Call balance() before choosing a job.
class ConcurrencyKeys {
 public:
  explicit ConcurrencyKeys(Backlog& backlog) : backlog_(backlog) {}

  static void set_name(std::string& name, std::string_view job_type, std::string_view text) {
    name.assign(job_type).append(1, '\0').append(text);
  }
  /// The caller gives it to set_key().
  ConcurrencyKey& find_or_make(Namespace& space, std::string_view job_type, std::string_view text);
  /// For a job that is between states. `key` may be null.
  static void set_key(JobExtras& job, ConcurrencyKey* key);
  void set_limit(ConcurrencyKey& key, std::uint32_t limit);
  /// Makes the lease count towards this key instead, or towards none.
  void set_key(Lease& lease, ConcurrencyKey* key);

  /// For a job with a key, before it joins its queue and after it has left that.
  void enter(JobExtras& job);
  void leave(JobExtras& job);
  /// Says whether a job that is between states could start at once, without joining the line.
  static void admit_if_next(JobExtras& job);

  /// The job is between states, and is being returned as `full`. Without `has_room`, it keeps its place only if order
  /// cannot be had otherwise.
  static void keep_place(JobExtras& job, bool has_room);
  static void give_up_place(JobExtras& job);
  /// Whether the job, which has no place yet, would overtake one that has lost its own.
  [[nodiscard]] static bool would_overtake(const JobExtras& job);

  /// Admits and blocks jobs until every limit is met.
  void balance() {
    while (!unbalanced_.empty()) balance(unbalanced_.front());
  }

 private:
  void balance(ConcurrencyKey& key);
  void set_admitted(JobExtras& job, bool is_admitted);
  void mark_unbalanced(ConcurrencyKey& key);

  Backlog& backlog_;
  LinkedList<ConcurrencyKey, &ConcurrencyKey::in_unbalanced> unbalanced_;
  Pool pool_;
  /// Kept for its buffer.
  std::string name_;
};

}  // namespace jobstream::core
