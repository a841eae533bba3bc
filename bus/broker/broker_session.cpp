#include "bus/broker/broker_session.hpp"

#include <algorithm>

#include "codec/base/prefetch.hpp"

namespace jobstream::bus {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_spare_record_bytes = kibibyte;
/// No less than an item takes beside its payload, type and tenant.
constexpr std::size_t offer_framing_bytes = 96;
constexpr std::size_t again_field_bytes = 7;
constexpr std::size_t jobs_per_lane_turn = 64;
constexpr Millis shortest_pause = 10ms;
constexpr Millis longest_pause = 500ms;

}  // namespace

BrokerSession::BrokerSession(Setup setup, Limits limits) : Session(std::move(setup)), limits_(limits) {}

Admission BrokerSession::offer(const Offer& offer, std::optional<std::uint64_t> stream, bool over_limit) {
  if (pending_.find(codec::KeyView::of(offer.key)) != nullptr) return Admission::duplicate;
  Lane& lane = lane_for(offer);
  const bool full = lane.job_count >= limits_.max_pending_jobs || lane.total_bytes >= limits_.max_pending_bytes;
  if (full && !over_limit) return Admission::busy;

  const std::string_view headers = offer.headers.view().msgpack();
  std::unique_ptr<Pending> record = spare_.take();
  if (const Pending* upcoming = spare_.upcoming()) prefetch(upcoming->bytes.data(), upcoming->bytes.size());
  if (!record) record = std::make_unique<Pending>();
  Pending& job = *record;
  job.lane = &lane;
  job.serial = next_serial_++;
  job.key_number = offer.key.number();
  job.bytes.assign({offer.key.text(), headers, offer.variables.view().msgpack()});
  job.key_bytes = offer.key.text().size();
  job.headers_bytes = headers.size();
  job.stream = stream;
  job.again = offer.again;
  job.cancelled = false;
  pending_.insert(std::move(record));
  ++lane.job_count;
  lane.total_bytes += job.bytes.size();
  lane.fresh.push_back(job);
  unsent_bytes_ += job.bytes.size() + offer_framing_bytes;
  update_readiness(lane);
  return Admission::accepted;
}

BrokerSession::Lane& BrokerSession::lane_for(const Offer& offer) {
  if (last_lane_ != nullptr && last_lane_->job_type() == offer.job_type && last_lane_->tenant() == offer.tenant)
    return *last_lane_;
  codec::require_label("job_type", offer.job_type);
  codec::require_label("tenant", offer.tenant);
  lane_name_.assign(offer.job_type).append(1, '\0').append(offer.tenant);
  last_lane_ = lanes_.find({0, lane_name_});
  if (last_lane_ == nullptr) {
    std::unique_ptr<Lane> lane = spare_lanes_.take();
    if (!lane) lane = std::make_unique<Lane>();
    lane->name = lane_name_;
    lane->job_type_bytes = offer.job_type.size();
    last_lane_ = &lanes_.insert(std::move(lane));
  }
  return *last_lane_;
}

void BrokerSession::erase(Lane& lane) {
  if (last_lane_ == &lane) last_lane_ = nullptr;
  lane.in_ready.unlink();
  lane.by_widen_at.unlink();
  lane.window = SIZE_MAX;
  lane.pause = {};
  spare_lanes_.give(lanes_.extract(lane));
}

void BrokerSession::mark_unsent(Pending& job) {
  --job.lane->sent_count;
  job.lane->returned.add(job);
  unsent_bytes_ += job.bytes.size() + offer_framing_bytes;
  update_readiness(*job.lane);
}

void BrokerSession::mark_sent(Pending& job) {
  ++job.lane->sent_count;
  job.in_fresh.is_linked() ? job.in_fresh.unlink() : job.lane->returned.remove(job);
  unsent_bytes_ -= job.bytes.size() + offer_framing_bytes;
}

void BrokerSession::update_readiness(Lane& lane) {
  if (!lane.may_send()) return lane.in_ready.unlink();
  if (!lane.in_ready.is_linked()) ready_lanes_.push_back(lane);
}

void BrokerSession::cancel(const Key& key) {
  Pending* job = pending_.find(codec::KeyView::of(key));
  if (job == nullptr || job->cancelled) return;
  job->cancelled = true;
  const bool unsent = job->is_unsent();
  // One that was offered in an earlier session may be running, and the cancel is what stops it.
  if (!unsent || job->again) cancels_.push_back(key);
  if (unsent) give_up(*job, "cancelled");
}

void BrokerSession::write_requests() {
  // Cancels go first, so that none can hit a later offer of its key.
  while (!cancels_.empty() && has_request_room()) write_cancels();
  while (!ready_lanes_.empty() && should_send_batch(unsent_bytes_, offers_unanswered_)) write_offers();
}

void BrokerSession::write_cancels() {
  codec::RequestDraft request(codec::Op::cancel);
  request.start_list("keys");
  for (; !cancels_.empty() && has_item_room(request, cancels_.front().text().size() + offer_framing_bytes);
       cancels_.pop_front()) {
    codec::Writer(request.add_item()).put(codec::KeyView::of(cancels_.front()));
  }
  send(std::move(request), {});
}

void BrokerSession::write_offers() {
  codec::RequestDraft request(codec::Op::offer, std::min(unsent_bytes_, request_batch_bytes()));
  request.start_list("jobs");
  while (!ready_lanes_.empty() && write_lane(ready_lanes_.front(), request)) {
  }
  if (request.item_count() == 0) return;
  ++offers_unanswered_;
  send(std::move(request), [this](const codec::Incoming& reply) {
    --offers_unanswered_;
    if (reply.kind == codec::Incoming::Kind::ok) return;
    // Offers are checked before they are sent, so this is the sidecar's fault. A new session offers them again.
    notify_refusal("an offer", reply.code, reply.message);
    doubt(reply.code, "an offer was refused");
  });
}

bool BrokerSession::write_lane(Lane& lane, codec::RequestDraft& request) {
  lane.in_ready.unlink();
  bool has_room = true;
  for (std::size_t left = jobs_per_lane_turn; left > 0 && lane.may_send(); --left) {
    Pending& job = lane.oldest_unsent();
    has_room = has_item_room(request, job.bytes.size() + lane.name.size() + offer_framing_bytes);
    if (!has_room) break;
    const std::string_view payload = job.bytes.view().substr(job.key_bytes);
    const bool again = job.again || welcome().remembered;
    codec::write_offered_job(request.add_item(),
                             {job.key(), lane.job_type(), lane.tenant(), payload.substr(0, job.headers_bytes),
                              payload.substr(job.headers_bytes), job.stream, again});
    mark_sent(job);
    // Leaving room for `again` means that a job which fits once fits always.
    if (request.last_item_bytes() + (again ? 0 : again_field_bytes) > max_item_bytes()) {
      request.drop_last_item();
      give_up(job, "too_large");  // this may end the lane
      return true;
    }
  }
  update_readiness(lane);
  return has_room;
}

void BrokerSession::on_events(const std::vector<codec::Event>& events) {
  for (std::size_t index = 0; index < events.size(); ++index) {
    if (index + prefetch_distance < events.size()) prefetch(pending_.guess(events[index + prefetch_distance].key));
    const codec::Event& event = events[index];
    Pending* job = pending_.find(event.key);
    if (job == nullptr || job->is_unsent()) continue;
    if (event.kind == codec::EventKind::returned) {
      on_returned(*job, event.reason);
    } else if (event.kind == codec::EventKind::completed || event.kind == codec::EventKind::failed) {
      Outcome& outcome =
          conclude(*job, event.kind == codec::EventKind::failed ? Outcome::Kind::failed : Outcome::Kind::completed);
      if (!event.variables.empty()) outcome.variables = Variables(Value(event.variables));
      if (!event.error.empty()) outcome.error = event.error;
      if (event.code) outcome.code = *event.code;
      if (event.retry_after_ms) outcome.retry_after = Millis(std::min<std::uint64_t>(*event.retry_after_ms, INT64_MAX));
    }
  }
}

void BrokerSession::on_returned(Pending& job, std::string_view reason) {
  if (job.cancelled) return give_up(job, "cancelled");
  if (job.stream || reason == "attempts_exhausted" || reason == "too_large" || reason == "cancelled")
    return give_up(job, reason);

  // A drain that times out returns jobs that are still running.
  if (reason == "draining") job.again = true;
  Lane& lane = *job.lane;
  lane.window = std::min(lane.window, lane.sent_count - 1);
  mark_unsent(job);
  if (!lane.by_widen_at.is_linked()) {
    lane.pause = std::clamp(2 * lane.pause, shortest_pause, longest_pause);
    narrowed_lanes_.place(lane, now() + lane.pause);
  }
}

void BrokerSession::on_timer() {
  while (!narrowed_lanes_.empty() && narrowed_lanes_.front().widen_at <= now()) {
    Lane& lane = narrowed_lanes_.front();
    narrowed_lanes_.remove(lane);
    lane.window += std::max<std::size_t>(lane.window / 2, 1);
    if (lane.window >= lane.job_count) {
      lane.window = SIZE_MAX;
    } else {
      narrowed_lanes_.place(lane, now() + lane.pause);
    }
    update_readiness(lane);
  }
}

Instant BrokerSession::next_due() const {
  return std::min(Session::next_due(), narrowed_lanes_.empty() ? never : narrowed_lanes_.front().widen_at);
}

Outcome& BrokerSession::conclude(Pending& job, Outcome::Kind kind) {
  Outcome& outcome = outcomes.emplace_back();
  outcome.kind = kind;
  outcome.key = job.key().to_key();

  Lane& lane = *job.lane;
  if (job.is_unsent()) mark_sent(job);
  --lane.sent_count;
  lane.total_bytes -= job.bytes.size();
  std::unique_ptr<Pending> record = pending_.extract(job);
  if (job.bytes.capacity() <= max_spare_record_bytes) spare_.give(std::move(record));

  --lane.job_count > 0 ? update_readiness(lane) : erase(lane);
  return outcome;
}

void BrokerSession::on_open() {
  narrowed_lanes_.clear_and_dispose([this](Lane* lane) {
    lane->window = SIZE_MAX;
    lane->pause = {};
    update_readiness(*lane);
  });
}

void BrokerSession::on_lost() {
  offers_unanswered_ = 0;
  for (Pending* job : pending_.sorted_by(&Pending::serial)) {
    if (job->is_unsent()) continue;
    job->again = true;
    mark_unsent(*job);
    if (std::exchange(job->cancelled, false)) cancel(job->key().to_key());
  }
}

void BrokerSession::on_over() {
  cancels_.clear();
  for (Pending* job : pending_.sorted_by(&Pending::serial)) conclude(*job, Outcome::Kind::abandoned);
}

}  // namespace jobstream::bus
