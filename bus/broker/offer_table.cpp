#include "bus/broker/offer_table.hpp"

#include <algorithm>

#include "codec/base/invariant.hpp"

namespace jobstream::bus {
namespace {

constexpr std::size_t offers_per_turn = 64;
constexpr Millis shortest_pause(10);
constexpr Millis longest_pause(500);

void check_steering(const Offer& offer) {
  if (!offer.concurrency_key.empty()) {
    codec::require_label("concurrency_key", offer.concurrency_key);
  } else if (offer.concurrency_limit != 1) {
    throw std::invalid_argument("concurrency_limit needs a concurrency_key");
  }
  if (offer.concurrency_limit == 0) throw std::invalid_argument("concurrency_limit must be at least 1");
  if (!offer.checkpoint.empty() && offer.checkpoint.view().msgpack().size() > codec::max_progress_bytes)
    throw std::invalid_argument("checkpoint must be 4096 bytes of MessagePack at most");
}

}  // namespace

codec::OfferedJob PendingOffer::to_message() const {
  const std::string_view maps = payload().substr(key_bytes);
  return {.key = key(),
          .job_type = queue->job_type(),
          .tenant = queue->tenant(),
          .headers = maps.substr(0, headers_bytes),
          .variables = maps.substr(headers_bytes),
          .stream = stream,
          .again = again,
          .run = run,
          .priority = priority,
          .concurrency_key = concurrency_key,
          .concurrency_limit = concurrency_limit};
}

[[gnu::flatten]] Admission OfferTable::add(const Offer& offer, std::optional<std::uint64_t> stream, bool over_limit) {
  if (find(codec::KeyView::of(offer.key)) != nullptr) return Admission::duplicate;
  check_steering(offer);
  OfferQueue& queue = queue_for(offer);
  const bool full = queue.offer_count >= limits_.max_pending_jobs || queue.total_bytes >= limits_.max_pending_bytes;
  if (full && !over_limit) return Admission::busy;

  const std::string_view headers = offer.headers.view().msgpack();
  const std::string_view variables = offer.variables.view().msgpack();
  const std::size_t payload_bytes = offer.key.text().size() + headers.size() + variables.size();
  auto made = pool_.make<PendingOffer>(payload_bytes);
  PendingOffer& pending = *made;
  pending.queue = &queue;
  pending.serial = next_serial_++;
  pending.key_number = offer.key.number();
  pending.payload_bytes = payload_bytes;
  char* end = reinterpret_cast<char*>(&pending + 1);
  for (const auto part : {std::string_view(offer.key.text()), headers, variables})
    end = std::copy(part.begin(), part.end(), end);
  pending.key_bytes = offer.key.text().size();
  pending.headers_bytes = headers.size();
  pending.stream = stream;
  pending.priority = offer.priority;
  pending.concurrency_key = offer.concurrency_key;
  pending.concurrency_limit = offer.concurrency_limit;
  if (!offer.checkpoint.empty()) set_checkpoint(pending, offer.checkpoint.view().msgpack());
  pending.again = offer.again;
  pending.run = offer.run;
  pending.has_given_run = offer.run != codec::unknown_run;
  while (!offer.again && pending.run == codec::unknown_run) pending.run = ++last_run_;
  offers_.insert(std::move(made));

  ++queue.offer_count;
  queue.total_bytes += payload_bytes;
  queue.fresh.push_back(pending);
  unsent_bytes_ += pending.message_bytes();
  update_sendable(queue);
  return Admission::accepted;
}

OfferQueue& OfferTable::queue_for(const Offer& offer) {
  OfferQueue*& queue = recent_queue_;
  if (queue != nullptr && queue->job_type() == offer.job_type && queue->tenant() == offer.tenant) return *queue;
  codec::require_label("job_type", offer.job_type);
  codec::require_label("tenant", offer.tenant);
  queue_name_.assign(offer.job_type).append(1, '\0').append(offer.tenant);
  queue = queues_.find({0, queue_name_});
  if (queue == nullptr) {
    auto made = pool_.make<OfferQueue>();
    made->name = queue_name_;
    made->job_type_bytes = offer.job_type.size();
    queue = &queues_.insert(std::move(made));
  }
  return *queue;
}

void OfferTable::erase(PendingOffer& offer) {
  OfferQueue& queue = *offer.queue;
  leave_state(offer);
  const std::size_t payload_bytes = offer.payload_bytes;
  queue.total_bytes -= payload_bytes;
  pool_.recycle(offers_.extract(offer), payload_bytes);
  if (--queue.offer_count > 0) return update_sendable(queue);
  if (recent_queue_ == &queue) recent_queue_ = nullptr;
  pool_.recycle(queues_.extract(queue));
}

void OfferTable::leave_state(PendingOffer& offer) {
  OfferQueue& queue = *offer.queue;
  switch (offer.state) {
    case OfferState::fresh: offer.in_fresh.unlink(); break;
    case OfferState::returned: queue.returned.remove(offer); break;
    case OfferState::sent: --queue.sent_count; return;
  }
  unsent_bytes_ -= offer.message_bytes();
}

void OfferTable::become(PendingOffer& offer, OfferState state) {
  invariant((offer.state == OfferState::sent) != (state == OfferState::sent), "an offer is sent and returned by turns");
  leave_state(offer);
  offer.state = state;
  if (state == OfferState::sent) {
    ++offer.queue->sent_count;
  } else {
    offer.queue->returned.add(offer);
    unsent_bytes_ += offer.message_bytes();
  }
  update_sendable(*offer.queue);
}

void OfferTable::update_sendable(OfferQueue& queue) {
  if (queue.sent_count >= std::min(queue.offer_count, queue.window)) return queue.in_sendable.unlink();
  if (!queue.in_sendable.is_linked()) sendable_.push_back(queue);
}

PendingOffer* OfferTable::next_to_send() {
  if (sendable_.empty()) return nullptr;
  OfferQueue& queue = sendable_.front();
  return queue.returned.empty() ? &queue.fresh.front() : &queue.returned.front();
}

void OfferTable::on_sent(PendingOffer& offer) {
  if (++sent_in_turn_ >= offers_per_turn) offer.queue->in_sendable.unlink();
  become(offer, OfferState::sent);
  if (sent_in_turn_ >= offers_per_turn || !offer.queue->in_sendable.is_linked()) sent_in_turn_ = 0;
}

void OfferTable::on_given_back(PendingOffer& offer, bool may_be_running, Instant now) {
  OfferQueue& queue = *offer.queue;
  queue.window = std::min(queue.window, queue.sent_count - 1);
  if (may_be_running) offer.again = true;
  become(offer, OfferState::returned);
  if (queue.by_widen_at.is_linked()) return;
  queue.pause = std::clamp(2 * queue.pause, shortest_pause, longest_pause);
  narrowed_.place(queue, now + queue.pause);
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
  while (next_due() <= now) {
    OfferQueue& queue = narrowed_.front();
    narrowed_.remove(queue);
    queue.window += std::max<std::size_t>(queue.window / 2, 1);
    if (queue.window >= queue.offer_count) {
      queue.window = SIZE_MAX;
    } else {
      narrowed_.place(queue, now + queue.pause);
    }
    update_sendable(queue);
  }
}

void OfferTable::open_all_windows() {
  narrowed_.clear_and_dispose([this](OfferQueue* queue) {
    queue->window = SIZE_MAX;
    queue->pause = {};
    update_sendable(*queue);
  });
}

}  // namespace jobstream::bus
