#include "sidecar/activator/activator.hpp"

#include <algorithm>
#include <utility>

#include "codec/base/key_view.hpp"
#include "codec/base/units.hpp"

namespace jobstream::activator {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_watched_types = 32;
constexpr std::size_t unreported_budget_bytes = 8 * mebibyte;
constexpr std::size_t max_due_retries = 100'000;

GatewayStreamer::Options streamer_options(GatewayStreamer::Options options,
                                          std::function<void(const Outcome&)> on_outcome) {
  options.confirms = true;
  // The lanes set the limits, since they must know whose turn it is when a job ends.
  options.max_pending_jobs = options.max_pending_bytes = SIZE_MAX;
  options.on_outcome = std::move(on_outcome);
  return options;
}

std::chrono::milliseconds retry_delay(const Outcome& outcome, std::size_t retries_used) {
  const std::chrono::milliseconds doubling = 50ms * (1U << std::min<std::size_t>(retries_used, 6));
  return std::min<std::chrono::milliseconds>(outcome.retry_after.value_or(doubling), std::chrono::days(365));
}

[[noreturn]] void reject_open_key(const Key& key) {
  throw std::invalid_argument("the key " + codec::describe_key(key) + " is repeated; an open job has it too");
}

}  // namespace

Activator::Activator(GatewayStreamer::Options options, std::size_t retries)
    : report_(options.on_outcome),
      retries_(retries),
      final_outcomes_(unreported_budget_bytes),
      streamer_(streamer_options(std::move(options), [this](const Outcome& outcome) { on_outcome(outcome); })),
      retrier_([this] { retry_when_due(); }),
      reporter_([this] { report_final_outcomes(); }) {}

Activator::~Activator() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  retry_added_.notify_one();
  streamer_.close();
  retrier_.join();
  final_outcomes_.close();
  reporter_.join();
}

void Activator::submit(const Offer& offer) {
  final_outcomes_.wait_for_room();
  {
    std::unique_lock lock(mutex_);
    retry_taken_.wait(lock, [this] { return due_retries_.size() < max_due_retries; });
  }
  std::unique_lock lanes_lock(lanes_mutex_);
  lanes_have_room_.wait(lanes_lock, [this] { return !lanes_.is_full(); });
  {
    const std::lock_guard lock(mutex_);
    if (offered_jobs_.contains(offer.key)) reject_open_key(offer.key);
    ++counts_.submitted;
    if (reported_unserved_.size() < max_watched_types) reported_unserved_.try_emplace({offer.job_type, offer.tenant});
  }
  if (const auto place = lanes_.add(offer)) offer_admitted(offer, *place);
}

void Activator::check_deferred_keys() const {
  const std::lock_guard lock(mutex_);
  if (repeated_key_) reject_open_key(*repeated_key_);
}

void Activator::offer_admitted(const Offer& offer, Lanes::Place place) {
  {
    const std::lock_guard lock(mutex_);
    offered_jobs_[offer.key] = {.place = place, .offer = retries_ > 0 ? std::make_unique<Offer>(offer) : nullptr};
    if (cancelled_)
      return final_outcomes_.push({.kind = Outcome::Kind::returned, .key = offer.key, .reason = "cancelled"});
  }
  try {
    streamer_.offer(offer);
  } catch (const Error&) {
    final_outcomes_.push({.kind = Outcome::Kind::abandoned, .key = offer.key});
    throw;
  }
}

void Activator::offer_successors(Lanes::Place ended) {
  const std::lock_guard lanes_lock(lanes_mutex_);
  for (std::vector places{ended}; !places.empty();) {
    const std::vector<Lanes::Admitted> successors = lanes_.leave(places.back());
    places.pop_back();
    for (const auto& [offer, place] : successors) {
      try {
        if (drop_if_repeated(offer.key)) {
          places.push_back(place);
        } else {
          offer_admitted(offer, place);
        }
      } catch (const Error&) {
        continue;  // it is reported as abandoned, and so in turn is the rest of its lane
      }
    }
  }
  if (!lanes_.is_full()) lanes_have_room_.notify_one();
}

bool Activator::drop_if_repeated(const Key& key) {
  const std::lock_guard lock(mutex_);
  if (!offered_jobs_.contains(key)) return false;
  if (!repeated_key_) repeated_key_ = key;
  --counts_.submitted;
  return true;
}

void Activator::on_outcome(const Outcome& outcome) {
  if (outcome.kind == Outcome::Kind::failed || outcome.reason == "attempts_exhausted") {
    const std::lock_guard lock(mutex_);
    OfferedJob& job = offered_jobs_.at(outcome.key);
    if (job.retries_used < retries_ && !stopping_) {
      job.offer->again = false;
      job.offer->checkpoint = outcome.checkpoint;
      // It will have no line, and a long pause before the retry must not hold up a gateway or a drain.
      streamer_.confirm(outcome);
      due_retries_.emplace(Clock::now() + retry_delay(outcome, job.retries_used++), outcome);
      return retry_added_.notify_one();
    }
  }
  final_outcomes_.push(outcome);
}

void Activator::report_final_outcomes() {
  while (const std::optional<Outcome> outcome = final_outcomes_.take()) {
    report_(*outcome);
    streamer_.confirm(*outcome);
    std::unique_lock lock(mutex_);
    const Lanes::Place place = offered_jobs_.extract(outcome->key).mapped().place;
    ++(outcome->kind == Outcome::Kind::completed ? counts_.completed : counts_.failed);
    if (counts_.open() == 0) all_done_.notify_all();
    lock.unlock();
    offer_successors(place);
  }
}

void Activator::retry_when_due() {
  std::unique_lock lock(mutex_);
  while (!stopping_ || !due_retries_.empty()) {
    if (due_retries_.empty() || (!stopping_ && due_retries_.begin()->first > Clock::now())) {
      retry_added_.wait_until(lock, due_retries_.empty() ? Clock::now() + 1h : due_retries_.begin()->first);
      continue;
    }
    const Outcome failure = due_retries_.extract(due_retries_.begin()).mapped();
    retry_taken_.notify_one();
    std::optional<Offer> offer = stopping_ ? std::nullopt : std::optional(*offered_jobs_.at(failure.key).offer);
    if (offer) ++counts_.retried;
    lock.unlock();
    try {
      if (offer) streamer_.offer(*offer);
    } catch (const Error&) {
      offer.reset();
    }
    if (!offer) final_outcomes_.push(failure);
    lock.lock();
  }
}

bool Activator::wait(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return all_done_.wait_for(lock, timeout, [this] { return counts_.open() == 0; });
}

void Activator::cancel_all() {
  {
    const std::lock_guard lanes_lock(lanes_mutex_);
    const std::lock_guard lock(mutex_);
    stopping_ = cancelled_ = true;
    for (const auto& [key, job] : offered_jobs_) streamer_.cancel(key);
  }
  retry_added_.notify_one();
  // The wait is short because the sidecar may not answer. Jobs still open are reported as abandoned on closing.
  wait(500ms);
}

std::vector<Activator::TypeAndTenant> Activator::newly_unserved() {
  std::unique_lock lock(mutex_);
  const auto watched = reported_unserved_;
  lock.unlock();
  std::vector<TypeAndTenant> unserved;
  try {
    for (const auto& [type, reported_before] : watched) {
      if (!reported_before && streamer_.streams(type.first, type.second, 200ms).empty()) unserved.push_back(type);
    }
  } catch (const Error&) {
    return {};  // the connection's notice has already told the user why
  }
  lock.lock();
  for (const TypeAndTenant& type : unserved) reported_unserved_[type] = true;
  return unserved;
}

Activator::Counts Activator::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace jobstream::activator
