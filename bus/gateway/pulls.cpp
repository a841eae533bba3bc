#include "bus/gateway/pulls.hpp"

#include "codec/base/marks.hpp"

namespace jobstream::bus {

void Pulls::advance(Instant now) {
  for (const Workers::Ref& worker : workers_.take_hungry()) {
    Hunger& hunger = hungry_[worker->id];
    if (hunger.worker != worker) hunger = {worker};
  }
  for (auto entry = hungry_.begin(); entry != hungry_.end();)
    entry = feed(entry->second, now) ? std::next(entry) : hungry_.erase(entry);
}

bool Pulls::feed(Hunger& hunger, Instant now) {
  LocalWorker& worker = *hunger.worker;
  const auto resume = [&] {
    workers_.resume(worker);
    return false;
  };
  if (!enabled_ || !worker.saturated || worker.removed || has_short_jobs(worker, now)) return resume();
  std::erase_if(hunger.reservations, [&](const auto& reservation) {
    return reservation->ends_at <= now || (reservation->seq && reservation->link->last_seq() >= *reservation->seq);
  });

  if (hunger.round) {
    if (hunger.round->unanswered > 0 && now < hunger.round->ends_at) return true;
    const std::shared_ptr<Round> round = std::move(hunger.round);
    if (round->candidates.size() < round->wanted) return resume();
    pull(hunger, std::move(round->candidates), unreserved_slots(hunger), now);
  }
  const std::uint32_t slots = unreserved_slots(hunger);
  if (slots == 0) return !hunger.reservations.empty();
  return peek(hunger, std::min<std::uint32_t>(slots, codec::max_peeked_jobs), now) || resume();
}

bool Pulls::peek(Hunger& hunger, std::uint32_t slots, Instant now) {
  const auto round = hunger.round = std::make_shared<Round>(Round{.ends_at = now + patience, .wanted = slots});
  for (SidecarLink& link : links_) {
    if (!can_ask(link, now)) continue;
    ++round->unanswered;
    const auto on_reply = [round, &link, now](const codec::Incoming& reply) {
      --round->unanswered;
      if (reply.kind != codec::Incoming::Kind::ok) return;
      for (const Value& waiting_ms : reply.body["waiting_ms"].items())
        round->candidates.push_back({now - std::min(Millis(waiting_ms.as<std::int64_t>()), codec::max_lease), &link});
    };
    link.send(codec::draft_job_count(codec::Op::peek, slots), on_reply, hunger.worker->id);
  }
  return round->unanswered > 0;
}

void Pulls::pull(Hunger& hunger, std::vector<Candidate> candidates, std::uint32_t slots, Instant now) {
  std::ranges::stable_sort(candidates, {}, &Candidate::offered_at);
  candidates.resize(std::min<std::size_t>({candidates.size(), slots, codec::max_peeked_jobs}));
  for (SidecarLink& link : links_) {
    const auto count = static_cast<std::uint32_t>(std::ranges::count(candidates, &link, &Candidate::link));
    if (count == 0 || !can_ask(link, now)) continue;
    mark<"a paused worker pulls a job">();
    const auto reservation =
        hunger.reservations.emplace_back(std::make_shared<Reservation>(Reservation{now + patience, count, &link}));
    const auto on_reply = [reservation](const codec::Incoming& reply) {
      reservation->seq = reply.body.get_or<std::uint64_t>("seq", 0);
    };
    link.send(codec::draft_job_count(codec::Op::pull, count), on_reply, hunger.worker->id);
  }
}

std::uint32_t Pulls::unreserved_slots(const Hunger& hunger) {
  std::uint32_t slots = hunger.worker->free_slots();
  for (const auto& reservation : hunger.reservations) slots -= std::min(slots, reservation->slots);
  return slots;
}

bool Pulls::can_ask(const SidecarLink& link, Instant now) {
  return link.takes_jobs() && link.has_request_room() && link.awaiting_reply_since() > now - patience;
}

/// Whether it would get through its whole capacity from every sidecar before any job had been queued for too long.
bool Pulls::has_short_jobs(const LocalWorker& worker, Instant now) const {
  return now - worker.counting_since < Workers::saturation_delay &&
         worker.recent_starts >= std::uint64_t{worker.capacity} * links_.size();
}

Instant Pulls::next_due() const {
  Instant due_at = never;
  for (const auto& [id, hunger] : hungry_) {
    if (hunger.round) due_at = std::min(due_at, hunger.round->ends_at);
    if (!hunger.reservations.empty()) due_at = std::min(due_at, hunger.reservations.front()->ends_at);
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
