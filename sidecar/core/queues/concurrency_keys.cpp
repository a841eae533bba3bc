#include "sidecar/core/queues/concurrency_keys.hpp"

#include "codec/base/marks.hpp"

namespace jobstream::core {
namespace {

bool is_below_limit(const ConcurrencyKey& key) { return std::uint64_t{key.running} + key.admitted < key.limit; }

JobExtras* first_blocked(ConcurrencyKey& key) {
  const auto first =
      key.last_admitted != nullptr ? std::next(key.line.iterator_to(*key.last_admitted)) : key.line.begin();
  return first == key.line.end() ? nullptr : &*first;
}

/// Takes the job out of the count of admitted ones.
void step_back(ConcurrencyKey& key, JobExtras& job) {
  if (--key.admitted == 0) {
    key.last_admitted = nullptr;
  } else if (key.last_admitted == &job) {
    key.last_admitted = &*std::prev(key.line.iterator_to(job));
  }
}

bool would_be_last(const JobExtras& job) {
  const auto& line = job.key->line;
  return line.empty() || line.rbegin()->place < job.place;
}

void refer(ConcurrencyKey*& holder, ConcurrencyKey* key) {
  if (key != nullptr) ++key->references;
  ConcurrencyKey* previous = std::exchange(holder, key);
  if (previous != nullptr && --previous->references == 0) previous->space->concurrency_keys.extract(*previous);
}

}  // namespace

ConcurrencyKey& ConcurrencyKeys::find_or_make(Namespace& space, std::string_view job_type, std::string_view text) {
  name_.assign(job_type).append(1, '\0').append(text);
  if (ConcurrencyKey* found = space.concurrency_keys.find({0, name_})) return *found;
  auto made = std::make_unique<ConcurrencyKey>();
  made->name = name_;
  made->space = &space;
  return space.concurrency_keys.insert(std::move(made));
}

[[gnu::noinline]] void ConcurrencyKeys::set_key(JobExtras& job, ConcurrencyKey* key) {
  give_up_place(job);
  refer(job.key, key);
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

  key.line.add(job);
  const bool is_ahead = key.last_admitted != nullptr && job.place < key.last_admitted->place;
  if (!is_ahead && !(is_below_limit(key) && first_blocked(key) == &job)) return;
  job.is_admitted = true;
  ++key.admitted;
  if (is_ahead) return mark_unbalanced(key);
  key.last_admitted = &job;
}

[[gnu::noinline]] void ConcurrencyKeys::leave(JobExtras& job) {
  ConcurrencyKey& key = *job.key;
  if (std::exchange(job.counts_as_running, false)) --key.running;
  if (job.in_line.is_linked()) {
    if (job.is_admitted) step_back(key, job);
    key.line.remove(job);
  }
  mark_unbalanced(key);
}

[[gnu::noinline]] void ConcurrencyKeys::admit_if_next(JobExtras& job) {
  job.is_admitted = is_below_limit(*job.key) && first_blocked(*job.key) == nullptr;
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
  while (key.admitted > 0 && std::uint64_t{key.running} + key.admitted > key.limit) {
    mark<"an admitted job is blocked again">();
    JobExtras& job = *key.last_admitted;
    step_back(key, job);
    set_admitted(job, false);
  }
  while (JobExtras* job = is_below_limit(key) ? first_blocked(key) : nullptr) {
    key.last_admitted = job;
    ++key.admitted;
    set_admitted(*job, true);
  }
}

void ConcurrencyKeys::set_admitted(JobExtras& job, bool is_admitted) {
  if (job.job->is_offered()) backlog_.dequeue(*job.job);
  job.is_admitted = is_admitted;
  if (job.job->is_offered()) backlog_.enqueue(*job.job);
}

void ConcurrencyKeys::mark_unbalanced(ConcurrencyKey& key) {
  if (!key.in_unbalanced.is_linked()) unbalanced_.push_back(key);
}

}  // namespace jobstream::core
