#include "bus/gateway/pulls.hpp"

#include "codec/base/marks.hpp"

namespace jobstream::bus {

void Pulls::advance(Instant now) {
  for (const auto& slots : workers_.take_hungry()) hungry_.try_emplace(slots->number, Hunger{slots});
  for (auto entry = hungry_.begin(); entry != hungry_.end();)
    entry = feed(entry->second, now) ? std::next(entry) : hungry_.erase(entry);
}

bool Pulls::feed(Hunger& hunger, Instant now) {
  Slots& slots = *hunger.slots;
  const auto resume = [&] {
    workers_.resume(slots);
    return false;
  };
  if (!enabled_ || !slots.saturated || workers_.source_count(slots) <= 1 || has_short_jobs(slots, now)) return resume();
  std::erase_if(hunger.reservations, [&](const auto& reservation) {
    if (!reservation->seq) return reservation->ends_at <= now;
    // Its push went with the session, and the next one numbers its pushes anew.
    if (reservation->link->sessions_opened() != reservation->session) return true;
    if (reservation->link->last_seq() >= *reservation->seq) return true;
    // If its slot went to another job, a large one would cross a slow link again and again, only to be declined.
    if (reservation->ends_at <= now && reservation->link->is_receiving_long_push()) {
      mark<"a slot waits for a long push">();
      reservation->ends_at = now + patience;
    }
    return reservation->ends_at <= now;
  });

  if (hunger.round) {
    if (hunger.round->unanswered > 0 && now < hunger.round->ends_at) return true;
    const std::shared_ptr<Round> round = std::move(hunger.round);
    if (round->candidates.size() < round->wanted) return resume();
    pull(hunger, std::move(round->candidates), unreserved_slots(hunger), now);
  }
  const std::uint32_t free_count = unreserved_slots(hunger);
  if (free_count == 0) return !hunger.reservations.empty();
  return peek(hunger, std::min<std::uint32_t>(free_count, codec::max_peeked_jobs), now) || resume();
}

bool Pulls::peek(Hunger& hunger, std::uint32_t count, Instant now) {
  const auto round = hunger.round = std::make_shared<Round>(Round{.ends_at = now + patience, .wanted = count});
  // A link may have no room to ask for all of them, so each takes its turn at being first.
  std::vector<LocalWorker*>& workers = hunger.slots->workers;
  std::rotate(workers.begin(), workers.begin() + 1, workers.end());
  for (SidecarLink& link : links_) {
    for (LocalWorker* each : workers) {
      if (!can_ask(link, now)) break;
      ++round->unanswered;
      const auto on_reply = [round, &link, worker = each->shared_from_this(), now](const codec::Incoming& reply) {
        --round->unanswered;
        if (reply.kind != codec::Incoming::Kind::ok) return;
        const std::vector<Value> waiting_ms = reply.body["waiting_ms"].items();
        const std::optional<Value> listed = reply.body.find("priorities");
        const std::vector<Value> priorities = listed ? listed->items() : std::vector<Value>();
        for (std::size_t index = 0; index < waiting_ms.size(); ++index) {
          const auto priority = index < priorities.size() ? priorities[index].as<codec::Priority>() : 0;
          const Millis waited = std::min(Millis(waiting_ms[index].as<std::int64_t>()), codec::max_lease);
          round->candidates.push_back({priority, now - waited, &link, worker});
        }
      };
      link.send(codec::draft_job_count(codec::Op::peek, count), on_reply, each->id);
    }
  }
  return round->unanswered > 0;
}

void Pulls::pull(Hunger& hunger, std::vector<Candidate> candidates, std::uint32_t free_count, Instant now) {
  std::ranges::stable_sort(candidates, {}, &Candidate::rank);
  candidates.resize(std::min<std::size_t>({candidates.size(), free_count, codec::max_peeked_jobs}));
  for (SidecarLink& link : links_) {
    for (const LocalWorker* worker : hunger.slots->workers) {
      const auto is_from_here = [&](const Candidate& each) {
        return each.link == &link && each.worker.get() == worker;
      };
      const auto count = static_cast<std::uint32_t>(std::ranges::count_if(candidates, is_from_here));
      if (count == 0 || !can_ask(link, now)) continue;
      mark<"a paused worker pulls a job">();
      const auto reservation = hunger.reservations.emplace_back(
          std::make_shared<Reservation>(Reservation{now + patience, count, &link, link.sessions_opened()}));
      const auto on_reply = [reservation](const codec::Incoming& reply) {
        reservation->seq = reply.body.get_or<std::uint64_t>("seq", 0);
      };
      link.send(codec::draft_job_count(codec::Op::pull, count), on_reply, worker->id);
    }
  }
}

std::uint32_t Pulls::unreserved_slots(const Hunger& hunger) {
  std::uint32_t slots = hunger.slots->free_count();
  for (const auto& reservation : hunger.reservations) slots -= std::min(slots, reservation->slots);
  return slots;
}

bool Pulls::can_ask(const SidecarLink& link, Instant now) {
  return link.takes_jobs() && link.has_request_room() && link.awaiting_reply_since() > now - patience;
}

/// Whether they would get through a whole capacity from every source before any job had been queued for too long.
bool Pulls::has_short_jobs(const Slots& slots, Instant now) const {
  return now - slots.counting_since < Workers::saturation_delay &&
         slots.recent_starts >= std::uint64_t{slots.capacity} * workers_.source_count(slots);
}

Instant Pulls::next_due() const {
  Instant due_at = never;
  for (const auto& [id, hunger] : hungry_) {
    if (hunger.round) due_at = std::min(due_at, hunger.round->ends_at);
    for (const auto& reservation : hunger.reservations) due_at = std::min(due_at, reservation->ends_at);
  }
  return due_at;
}

void Pulls::forget(const SidecarLink& link) {
  for (auto& [id, hunger] : hungry_) {
    for (const auto& reservation : hunger.reservations) {
      if (reservation->link == &link) *reservation = {};
    }
    if (hunger.round)
      std::erase_if(hunger.round->candidates, [&](const Candidate& each) { return each.link == &link; });
  }
}

}  // namespace jobstream::bus
