#include "sidecar/core/queues/concurrency_keys.hpp"

#include "codec/base/marks.hpp"

namespace jobstream::core {
namespace {

bool is_below_limit(const ConcurrencyKey& key) { return std::uint64_t{key.running} + key.admitted_count < key.limit; }

bool would_be_last(const JobExtras& job) {
  const JobExtras* last = job.key->blocked.empty() ? job.key->admitted.last() : job.key->blocked.last();
  return last == nullptr || last->place < job.place;
}

void join_line(JobExtras& job, bool is_admitted) {
  job.is_in_line = true;
  job.is_admitted = is_admitted;
  (is_admitted ? job.key->admitted : job.key->blocked).add(job);
  if (is_admitted) ++job.key->admitted_count;
}

void leave_line(JobExtras& job) {
  job.is_in_line = false;
  (job.is_admitted ? job.key->admitted : job.key->blocked).remove(job);
  if (job.is_admitted) --job.key->admitted_count;
}

void refer(ConcurrencyKey*& holder, ConcurrencyKey* key) {
  if (key != nullptr) ++key->references;
  ConcurrencyKey* previous = std::exchange(holder, key);
  if (previous != nullptr && --previous->references == 0) previous->space->concurrency_keys.extract(*previous);
}

}  // namespace

ConcurrencyKey& ConcurrencyKeys::find_or_make(Namespace& space, std::string_view job_type, std::string_view text) {
  set_name(name_, job_type, text);
  if (ConcurrencyKey* found = space.concurrency_keys.find({0, name_})) return *found;
  auto made = pool_.make_lasting<ConcurrencyKey>(name_.size());
  made->name_bytes = static_cast<std::uint32_t>(name_.size());
  std::ranges::copy(name_, reinterpret_cast<char*>(made.get() + 1));
  made->space = &space;
  return space.concurrency_keys.insert(std::move(made));
}

[[gnu::noinline]] void ConcurrencyKeys::set_key(JobExtras& job, ConcurrencyKey* key) {
  give_up_place(job);
  refer(job.key, key);
  job.key_bytes = static_cast<std::uint16_t>(key != nullptr ? sizeof(ConcurrencyKey) + key->name_bytes : 0);
}

void ConcurrencyKeys::set_limit(ConcurrencyKey& key, std::uint32_t limit) {
  if (std::exchange(key.limit, limit) != limit) mark_unbalanced(key);
}

[[gnu::noinline]] void ConcurrencyKeys::set_key(Lease& lease, ConcurrencyKey* key) {
  if (key != nullptr) ++key->running;
  if (lease.concurrency_key != nullptr) --lease.concurrency_key->running;
  for (ConcurrencyKey* each : {key, lease.concurrency_key}) {
    if (each != nullptr) mark_unbalanced(*each);
  }
  refer(lease.concurrency_key, key);
}

[[gnu::noinline]] void ConcurrencyKeys::enter(JobExtras& job) {
  ConcurrencyKey& key = *job.key;
  const JobState state = job.job->state();
  job.is_admitted = false;
  if (state == JobState::held) {
    job.counts_as_running = true;
    ++key.running;
    return mark_unbalanced(key);
  }
  if (state != JobState::waiting || !(job.job->is_offered() || job.keeps_place)) return;

  // One that may go before an admitted job is admitted too, and balance() blocks whichever is last. The new job of a
  // busy key is the usual case, and is known to be last without a look at the others.
  const bool is_ahead = job.place < key.last_place && !key.admitted.empty() && job.place < key.admitted.last()->place;
  key.last_place = std::max(key.last_place, job.place);
  join_line(job, is_ahead || (is_below_limit(key) && key.blocked.empty()));
  if (is_ahead || is_below_limit(key)) mark_unbalanced(key);
}

[[gnu::noinline]] void ConcurrencyKeys::leave(JobExtras& job) {
  ConcurrencyKey& key = *job.key;
  if (std::exchange(job.counts_as_running, false)) --key.running;
  if (job.is_in_line) leave_line(job);
  mark_unbalanced(key);
}

[[gnu::noinline]] void ConcurrencyKeys::admit_if_next(JobExtras& job) {
  job.is_admitted = is_below_limit(*job.key) && job.key->blocked.empty();
}

void ConcurrencyKeys::keep_place(JobExtras& job, bool has_room) {
  ConcurrencyKey& key = *job.key;
  if ((!has_room || key.has_lost_place) && key.kept_places > 0 && would_be_last(job)) {
    key.has_lost_place = true;
    return;
  }
  mark<"a returned job keeps its place at its concurrency key">();
  job.keeps_place = true;
  ++key.kept_places;
}

void ConcurrencyKeys::give_up_place(JobExtras& job) {
  if (std::exchange(job.keeps_place, false) && --job.key->kept_places == 0) job.key->has_lost_place = false;
}

bool ConcurrencyKeys::would_overtake(const JobExtras& job) { return job.key->has_lost_place && would_be_last(job); }

[[gnu::noinline]] void ConcurrencyKeys::balance(ConcurrencyKey& key) {
  key.in_unbalanced.unlink();
  while (key.admitted_count > 0 && std::uint64_t{key.running} + key.admitted_count > key.limit) {
    mark<"an admitted job is blocked again">();
    set_admitted(*key.admitted.last(), false);
  }
  while (is_below_limit(key) && !key.blocked.empty()) set_admitted(*key.blocked.first(), true);
}

void ConcurrencyKeys::set_admitted(JobExtras& job, bool is_admitted) {
  const bool changes_list = job.unparked_in == nullptr && job.job->is_offered();
  if (job.unparked_in != nullptr) Backlog::admit_unparked(job);
  if (changes_list) backlog_.dequeue(*job.job);
  leave_line(job);
  join_line(job, is_admitted);
  if (changes_list) backlog_.enqueue(*job.job);
}

void ConcurrencyKeys::mark_unbalanced(ConcurrencyKey& key) {
  if (!key.in_unbalanced.is_linked()) unbalanced_.push_back(key);
}

}  // namespace jobstream::core
