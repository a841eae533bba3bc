#include "sidecar/core/queues/backlog.hpp"

namespace jobstream::core {
namespace {

Queue::Jobs& list_for(const Job& job) {
  Queue& queue = job.queue();
  if (job.state() == JobState::held) return queue.held;
  if (job.is_blocked()) return job.extras()->unparked_in != nullptr ? queue.waiting : queue.parked;
  if (job.is_on_last_attempt()) return queue.last_attempts;
  return job.is_bouncing() ? queue.bouncing : queue.waiting;
}

bool may_stay_unparked(const Job& blocked) {
  const Job* first = blocked.queue().waiting.first();
  return first != nullptr && first->place() < blocked.place() && !blocked.is_on_last_attempt() &&
         !blocked.is_bouncing();
}

codec::Priority highest_ready_priority(const Queue& queue) {
  codec::Priority priority = INT32_MIN;
  for (const Queue::Jobs* jobs : {&queue.waiting, &queue.last_attempts, &queue.bouncing}) {
    if (!jobs->empty()) priority = std::max(priority, jobs->highest_priority());
  }
  return priority;
}

}  // namespace

Queue& Backlog::queue_for(Namespace& space, std::string_view job_type, std::string_view tenant) {
  Queue*& queue = space.recent_queue;
  if (queue == nullptr || queue->type->name != job_type || queue->tenant != tenant) {
    queue = find_in(space.queues, QueueId(job_type, tenant));
  }
  if (queue == nullptr) queue = &make_queue(space, job_type, tenant);
  return *queue;
}

[[gnu::noinline]] Queue& Backlog::make_queue(Namespace& space, std::string_view job_type, std::string_view tenant) {
  JobType* type = find_in(space.types, job_type);
  if (type == nullptr) {
    auto made = std::make_unique<JobType>(JobType{.name = std::string(job_type), .space = &space});
    type = made.get();
    type->series = series_for(space, job_type);
    std::optional<TypeCounters>& others = space.other_types_counters;
    type->counters = type->series != nullptr ? &type->series->counters : others ? &*others : &others.emplace();
    if (const auto found = space.throttles.find(job_type); found != space.throttles.end())
      type->throttle = &found->second;
    space.types.emplace(type->name, std::move(made));
  }
  auto made = std::make_unique<Queue>(Queue{.type = type, .tenant = std::string(tenant), .serial = ++queues_made_});
  Queue& queue = *made;
  type->queues.push_back(queue);
  if (tenant == any_tenant) type->any_tenant_queue = &queue;
  space.queues.emplace(QueueId(type->name, queue.tenant), std::move(made));
  return queue;
}

TypeSeries* Backlog::series_for(Namespace& space, std::string_view job_type) {
  if (TypeSeries* idle = find_in(space.type_series, job_type)) {
    idle->in_idle.unlink();
    return idle;
  }
  if (job_type == other_types_label) return nullptr;
  if (series_count_ == max_labelled_types) {
    if (idle_series_.empty()) return nullptr;
    erase(idle_series_.front());
  }
  auto made = std::make_unique<TypeSeries>(TypeSeries{std::string(job_type), &space});
  TypeSeries* series = made.get();
  space.type_series.emplace(series->label, std::move(made));
  ++series_count_;
  return series;
}

void Backlog::erase(TypeSeries& series) {
  auto& owner = series.space->type_series;
  owner.erase(owner.find(series.label));
  --series_count_;
}

void Backlog::forget_series(Namespace& space) {
  series_count_ -= space.type_series.size();
  space.type_series.clear();
}

[[gnu::noinline]] void Backlog::erase(Queue& queue) {
  JobType& type = *queue.type;
  Namespace& space = *type.space;
  space.recent_queue = nullptr;
  if (type.any_tenant_queue == &queue) type.any_tenant_queue = nullptr;
  space.queues.erase(space.queues.find(QueueId(type.name, queue.tenant)));
  if (!type.queues.empty()) return;
  if (TypeSeries* series = type.series) {
    // A series that has counted nothing has nothing to lose, and must not push out one that has.
    const TypeCounters& counters = series->counters;
    counters.pushed + counters.completed + counters.failed + counters.declined > 0 ? idle_series_.push_back(*series)
                                                                                   : erase(*series);
  }
  space.types.erase(space.types.find(type.name));
}

void Backlog::add_offered(const Job& job) {
  Queue& queue = job.queue();
  if (queue.job_count++ == 0) memory_.offered_bytes += cost_bytes(queue);
  memory_.offered_bytes += job.cost_bytes();
}

void Backlog::remove_offered(const Job& job) {
  Queue& queue = job.queue();
  memory_.offered_bytes -= job.cost_bytes();
  if (--queue.job_count == 0) memory_.offered_bytes -= cost_bytes(queue);
  erase_if_unused(queue);
}

[[gnu::noinline]] void Backlog::enqueue(Job& job) {
  Queue& queue = job.queue();
  if (job.is_blocked() && may_stay_unparked(job)) job.extras_->unparked_in = &queue;
  list_for(job).add(job);
  job.is_queued_ = true;
  queue.waiting_bytes += job.cost_bytes();
  waiting_bytes_ += job.cost_bytes();
  ++queue.type->waiting;
  mark_unranked(queue);
  if (job.is_blocked()) ++queue.blocked_count;
  if (job.is_blocked() || job.state() == JobState::held) return;

  if (!queue.last_attempts.empty() && !queue.in_with_last_attempts.is_linked())
    queue.type->space->queues_with_last_attempts.push_back(queue);
  if (queue.ready_count++ == 0) {
    queue.turn = {job.priority(), ++last_turn_};
    queue.type->ready_queues.add(queue);
  } else if (job.priority() > queue.turn.priority) {
    set_turn(queue, {job.priority(), queue.turn.order});
  }
  if (!queue.free_workers.empty()) mark_dispatchable(queue);
  if (queue.type->has_free_worker_for_any_tenant()) mark_dispatchable(*queue.type);
}

[[gnu::noinline]] void Backlog::dequeue(Job& job) {
  Queue& queue = job.queue();
  list_for(job).remove(job);
  job.is_queued_ = false;
  queue.waiting_bytes -= job.cost_bytes();
  waiting_bytes_ -= job.cost_bytes();
  --queue.type->waiting;
  mark_unranked(queue);
  if (job.state() == JobState::held) return;
  if (job.is_blocked()) {
    job.extras_->unparked_in = nullptr;
    --queue.blocked_count;
    return;
  }

  if (queue.blocked_count > 0) park_blocked_firsts(queue);
  if (queue.last_attempts.empty()) queue.in_with_last_attempts.unlink();
  if (--queue.ready_count == 0) {
    queue.type->ready_queues.remove(queue);
    unmark(queue);
  } else if (const codec::Priority priority = highest_ready_priority(queue); priority != queue.turn.priority) {
    set_turn(queue, {priority, queue.turn.order});
  }
}

void Backlog::park_blocked_firsts(Queue& queue) {
  for (Job* job = queue.waiting.first(); job != nullptr && job->is_blocked(); job = queue.waiting.first()) {
    queue.waiting.remove(*job);
    job->extras_->unparked_in = nullptr;
    queue.parked.add(*job);
  }
}

void Backlog::admit_unparked(JobExtras& job) {
  Queue& queue = *std::exchange(job.unparked_in, nullptr);
  --queue.blocked_count;
  ++queue.ready_count;
}

void Backlog::mark_dispatchable(Queue& queue) {
  if (queue.ready_count > 0 && !std::exchange(queue.is_marked, true)) queue.type->marked_queues.add(queue);
  if (queue.ready_count > 0 || queue.tenant == any_tenant) mark_dispatchable(*queue.type);
}

void Backlog::end_turn(Queue& queue) {
  if (queue.ready_count > 0 && queue.turn.order != last_turn_) set_turn(queue, {queue.turn.priority, ++last_turn_});
}

[[gnu::noinline]] void Backlog::set_turn(Queue& queue, Place<std::uint64_t> turn) {
  JobType& type = *queue.type;
  type.ready_queues.remove(queue);
  if (queue.is_marked) type.marked_queues.remove(queue);
  queue.turn = turn;
  type.ready_queues.add(queue);
  if (queue.is_marked) type.marked_queues.add(queue);
}

Job* Backlog::least_urgent() {
  unranked_.clear_and_dispose([this](Queue* queue) { rank(*queue); });
  return by_urgency_.empty() ? nullptr : least_urgent_of(by_urgency_.back());
}

Job* Backlog::least_urgent_of(const Queue& queue) {
  Job* found = nullptr;
  for (const Queue::Jobs* jobs : {&queue.waiting, &queue.last_attempts, &queue.bouncing, &queue.held}) {
    Job* job = jobs->last();
    if (job != nullptr && (found == nullptr || found->place() < job->place())) found = job;
  }
  Job* parked = queue.parked.last();
  const bool is_parked_first =
      parked != nullptr &&
      (found == nullptr || parked->priority() < found->priority() ||
       (parked->priority() == found->priority() && (!found->is_blocked() || found->place() < parked->place())));
  return is_parked_first ? parked : found;
}

void Backlog::rank(Queue& queue) {
  queue.by_bytes.unlink();
  queue.by_urgency.unlink();
  const Job* job = least_urgent_of(queue);
  if (job == nullptr) return;
  by_bytes_.place(queue, queue.waiting_bytes);
  by_urgency_.place(queue, Place<std::size_t>{job->priority(), queue.waiting_bytes});
}

std::size_t Backlog::cost_bytes(const Queue& queue) {
  constexpr std::size_t table_entries_bytes = 160;
  return sizeof(Queue) + sizeof(JobType) + table_entries_bytes + queue.type->name.size() + queue.tenant.size();
}

void Backlog::mark_unranked(Queue& queue) {
  if (!queue.in_unranked.is_linked()) unranked_.push_back(queue);
}

}  // namespace jobstream::core
