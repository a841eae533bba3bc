#include "bus/broker/offer_table.hpp"

#include <algorithm>

#include "codec/base/invariant.hpp"

namespace jobstream::bus {
namespace {

constexpr std::size_t offers_per_turn = 64;

std::size_t blocked_limit_for(std::size_t limit) {
  return std::min(limit, SIZE_MAX / OfferTable::blocked_limit_factor) * OfferTable::blocked_limit_factor;
}

void check_steering(const Offer& offer) {
  if (offer.concurrency_limit == 0) throw std::invalid_argument("concurrency_limit must be at least 1");
  if (!offer.concurrency_key.empty()) {
    codec::require_label("concurrency_key", offer.concurrency_key);
  } else if (offer.concurrency_limit != 1) {
    throw std::invalid_argument("concurrency_limit needs a concurrency_key");
  }
  if (!offer.checkpoint.empty() && !codec::is_progress(offer.checkpoint.view().msgpack()))
    throw std::invalid_argument("checkpoint must be " + std::string(codec::progress_rule));
}

/// Either may be null.
PendingOffer* earlier_of(PendingOffer* one, PendingOffer* other) {
  return other == nullptr || (one != nullptr && one->goes_before(*other)) ? one : other;
}

/// A full sidecar gives up a less urgent job to make room, so such an offer gets one try whatever its window says.
bool may_pass_window(const PendingOffer& offer, const PendingLoad& load) {
  return offer.state == OfferState::fresh && load.has_less_urgent_than(offer.priority);
}

PendingLoad& load_of(const PendingOffer& offer) {
  return offer.is_blocked ? offer.queue->blocked_load : offer.queue->load;
}

OrderedOffers& list_in_queue(const PendingOffer& offer) {
  return offer.is_follower ? offer.queue->followers : offer.queue->ordered;
}

}  // namespace

OfferTable::OfferTable(Limits limits, codec::RunId first_run)
    : limit_{limits.max_pending_jobs, limits.max_pending_bytes},
      blocked_limit_{blocked_limit_for(limit_.jobs), blocked_limit_for(limit_.bytes)},
      last_run_(first_run) {}

[[gnu::flatten]] Admission OfferTable::add(const Offer& offer, std::optional<std::uint64_t> stream, bool over_limit) {
  if (find(codec::KeyView::of(offer.key)) != nullptr) return Admission::duplicate;
  check_steering(offer);
  OfferQueue& queue = queue_for(offer);
  KeyLine* line = offer.concurrency_key.empty() ? nullptr : &line_for(offer);
  const bool is_blocked = line != nullptr && line->offer_count >= offer.concurrency_limit;
  const bool has_room = is_blocked ? line->load.has_room(offer.priority, limit_) &&
                                         queue.blocked_load.has_room(offer.priority, blocked_limit_)
                                   : queue.load.has_room(offer.priority, limit_);
  if (!has_room && !over_limit) {
    erase_if_empty(queue);
    if (line != nullptr) erase_if_empty(*line);
    return Admission::busy;
  }

  PendingOffer& pending = insert(offer);
  pending.queue = &queue;
  pending.stream = stream;
  pending.is_blocked = is_blocked;
  ++queue.offer_count;
  load_of(pending).add(pending.priority, pending.payload_bytes);
  if (line != nullptr) {
    pending.line = line;
    pending.concurrency_limit = offer.concurrency_limit;
    ++line->offer_count;
    line->load.add(pending.priority, pending.payload_bytes);
  }
  enter_state(pending);
  return Admission::accepted;
}

PendingOffer& OfferTable::insert(const Offer& offer) {
  const std::string_view headers = offer.headers.view().msgpack();
  const std::string_view variables = offer.variables.view().msgpack();
  const std::size_t payload_bytes = offer.key.text().size() + headers.size() + variables.size();
  auto made = pool_.make<PendingOffer>(payload_bytes);
  PendingOffer& pending = *made;
  pending.serial = next_serial_++;
  pending.key_number = offer.key.number();
  pending.payload_bytes = payload_bytes;
  char* end = reinterpret_cast<char*>(&pending + 1);
  for (const auto part : {std::string_view(offer.key.text()), headers, variables})
    end = std::copy(part.begin(), part.end(), end);
  pending.key_bytes = static_cast<std::uint16_t>(offer.key.text().size());
  pending.headers_bytes = headers.size();
  pending.priority = offer.priority;
  pending.again = offer.again;
  pending.run = offer.run;
  pending.has_given_run = offer.run != codec::unknown_run;
  while (!offer.again && pending.run == codec::unknown_run) pending.run = ++last_run_;
  if (!offer.checkpoint.empty()) set_checkpoint(pending, offer.checkpoint.view().msgpack());
  return offers_.insert(std::move(made));
}

template <class Record>
Record& OfferTable::find_or_make(KeyedTable<Record, PooledDeleter>& table, std::string_view job_type,
                                 std::string_view label) {
  name_.assign(job_type).append(1, '\0').append(label);
  if (Record* found = table.find({0, name_})) return *found;
  auto made = pool_.make_lasting<Record>(name_.size());
  made->name_bytes = name_.size();
  made->job_type_bytes = job_type.size();
  std::ranges::copy(name_, reinterpret_cast<char*>(made.get() + 1));
  return table.insert(std::move(made));
}

OfferQueue& OfferTable::queue_for(const Offer& offer) {
  OfferQueue*& queue = recent_queue_;
  if (queue != nullptr && queue->job_type() == offer.job_type && queue->tenant() == offer.tenant) return *queue;
  codec::require_label("job_type", offer.job_type);
  codec::require_label("tenant", offer.tenant);
  queue = &find_or_make(queues_, offer.job_type, offer.tenant);
  return *queue;
}

[[gnu::noinline]] KeyLine& OfferTable::line_for(const Offer& offer) {
  return find_or_make(lines_, offer.job_type, offer.concurrency_key);
}

void OfferTable::warm_up(std::span<const codec::Event> upcoming) const {
  // A text key would have to be hashed each time.
  const auto number_at = [&](std::size_t index) { return index < upcoming.size() && upcoming[index].key.text.empty(); };
  if (number_at(prefetch_distance)) prefetch(offers_.first_in_bucket(upcoming[prefetch_distance].key));
  // The rest pays only if what an offer points to has left the cache too.
  constexpr std::size_t cached_records = 4096;
  if (queues_.size() + lines_.size() < cached_records) return;
  if (number_at(2 * prefetch_distance)) static_cast<void>(offers_.prefetch_bucket(upcoming[2 * prefetch_distance].key));
  const PendingOffer* offer =
      number_at(prefetch_distance / 2) ? offers_.first_in_bucket(upcoming[prefetch_distance / 2].key) : nullptr;
  if (offer == nullptr) return;
  prefetch(offer->queue);
  prefetch(offer->line);
}

void OfferTable::erase(PendingOffer& offer) {
  OfferQueue& queue = *offer.queue;
  const std::size_t payload_bytes = offer.payload_bytes;
  leave_state(offer);
  --queue.offer_count;
  load_of(offer).remove(offer.priority, payload_bytes);
  if (KeyLine* line = offer.line) {
    --line->offer_count;
    line->load.remove(offer.priority, payload_bytes);
    update(*line);
    erase_if_empty(*line);
  }
  pool_.recycle(offers_.extract(offer), payload_bytes);
  update(queue);
  erase_if_empty(queue);
}

void OfferTable::erase_if_empty(OfferQueue& queue) {
  if (queue.offer_count > 0) return;
  if (recent_queue_ == &queue) recent_queue_ = nullptr;
  pool_.recycle(queues_.extract(queue), queue.name_bytes);
}

void OfferTable::erase_if_empty(KeyLine& line) {
  if (line.offer_count == 0) pool_.recycle(lines_.extract(line), line.name_bytes);
}

void OfferTable::become(PendingOffer& offer, OfferState state) {
  invariant((offer.state == OfferState::sent) != (state == OfferState::sent), "an offer is sent and returned by turns");
  leave_state(offer);
  offer.state = state;
  enter_state(offer);
}

void OfferTable::leave_state(PendingOffer& offer) {
  KeyLine* line = offer.line;
  if (offer.state == OfferState::sent) {
    if (!offer.is_follower) --offer.queue->sent_count;
    if (line != nullptr) --line->sent_count;
    return;
  }
  unsent_bytes_ -= offer.message_bytes();
  if (offer.in_plain.is_linked()) return offer.in_plain.unlink();
  if (line != nullptr && line->queued != &offer) return line->waiting.remove(offer);
  list_in_queue(offer).remove(offer);
  if (line != nullptr) line->queued = nullptr;
}

void OfferTable::enter_state(PendingOffer& offer) {
  OfferQueue& queue = *offer.queue;
  KeyLine* line = offer.line;
  if (offer.state == OfferState::sent) {
    if (!offer.is_follower) ++queue.sent_count;
    if (line != nullptr) ++line->sent_count;
  } else {
    unsent_bytes_ += offer.message_bytes();
    if (line != nullptr) {
      line->waiting.add(offer);
    } else if (offer.state == OfferState::fresh && offer.priority == 0) {
      queue.plain.push_back(offer);
    } else {
      queue.ordered.add(offer);
    }
  }
  if (line != nullptr) update(*line);
  update(queue);
}

[[gnu::noinline]] void OfferTable::update(KeyLine& line) {
  const bool is_follower = line.sent_count > 0;
  PendingOffer* first = earlier_of(line.queued, line.waiting.first());
  if (first != nullptr && is_follower && !line.has_room() && !may_pass_window(*first, line.load)) first = nullptr;
  if (first == line.queued && (first == nullptr || first->is_follower == is_follower)) return;
  if (PendingOffer* before = std::exchange(line.queued, first)) {
    list_in_queue(*before).remove(*before);
    line.waiting.add(*before);
    update(*before->queue);
  }
  if (first == nullptr) return;
  line.waiting.remove(*first);
  first->is_follower = is_follower;
  list_in_queue(*first).add(*first);
  update(*first->queue);
}

void OfferTable::update(OfferQueue& queue) {
  PendingOffer* first = earlier_of(queue.plain.empty() ? nullptr : &queue.plain.front(), queue.ordered.first());
  const bool may_go = first != nullptr && (queue.has_room() || may_pass_window(*first, queue.load) ||
                                           may_pass_window(*first, queue.blocked_load));
  queue.next = earlier_of(may_go ? first : nullptr, queue.followers.first());
  if (queue.next == nullptr) {
    if (queue.in_sendable.is_linked()) sendable_.remove(queue);
    return;
  }
  const std::int64_t rank = -std::int64_t{queue.next->priority};
  if (!queue.in_sendable.is_linked() || rank != queue.rank) sendable_.place(queue, rank);
}

void OfferTable::on_sent(PendingOffer& offer) {
  if (++sent_in_turn_ >= offers_per_turn) sendable_.remove(*offer.queue);
  become(offer, OfferState::sent);
  if (sent_in_turn_ >= offers_per_turn || !offer.queue->in_sendable.is_linked()) sent_in_turn_ = 0;
}

void OfferTable::on_given_back(PendingOffer& offer, bool may_be_running, Instant now) {
  if (!offer.is_follower) narrowed_queues_.narrow(*offer.queue, now);
  if (KeyLine* line = offer.line) narrowed_lines_.narrow(*line, now);
  if (may_be_running) offer.again = true;
  become(offer, OfferState::returned);
}

void OfferTable::on_session_lost(PendingOffer& offer) {
  offer.again = true;
  become(offer, OfferState::returned);
}

void OfferTable::inherit(PendingOffer& offer) {
  offer.again = true;
  if (!offer.has_given_run) forget_run(offer);
}

void OfferTable::widen_due_windows(Instant now) {
  const auto on_widened = [this](auto& owner) { update(owner); };
  narrowed_queues_.widen_due(now, on_widened);
  narrowed_lines_.widen_due(now, on_widened);
}

void OfferTable::open_all_windows() {
  const auto on_widened = [this](auto& owner) { update(owner); };
  narrowed_queues_.open_all(on_widened);
  narrowed_lines_.open_all(on_widened);
}

}  // namespace jobstream::bus
