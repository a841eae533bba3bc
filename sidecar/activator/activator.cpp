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

GatewayStreamer::Options confirming(GatewayStreamer::Options options, std::function<void(const Outcome&)> on_outcome) {
  options.confirms = true;
  options.on_outcome = std::move(on_outcome);
  return options;
}

std::chrono::milliseconds retry_delay(const Outcome& outcome, std::size_t retries_used) {
  const std::chrono::milliseconds doubling = 50ms * (1U << std::min<std::size_t>(retries_used, 6));
  return std::min<std::chrono::milliseconds>(outcome.retry_after.value_or(doubling), std::chrono::days(365));
}

}  // namespace

Activator::Activator(GatewayStreamer::Options options, std::size_t retries)
    : report_(options.on_outcome),
      retries_(retries),
      max_due_retries_(options.max_pending_jobs),
      final_outcomes_(unreported_budget_bytes),
      streamer_(confirming(std::move(options), [this](const Outcome& outcome) { on_outcome(outcome); })),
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
    retry_taken_.wait(lock, [this] { return due_retries_.size() < max_due_retries_; });
    if (open_jobs_.contains(offer.key))
      throw std::invalid_argument("the key " + codec::describe_key(offer.key) + " is repeated; an open job has it too");
    ++counts_.submitted;
    if (reported_unserved_.size() < max_watched_types) reported_unserved_.try_emplace({offer.job_type, offer.tenant});
    open_jobs_[offer.key].offer = retries_ > 0 ? std::optional(offer) : std::nullopt;
  }
  try {
    streamer_.offer(offer);
  } catch (const Error&) {
    final_outcomes_.push({.kind = Outcome::Kind::abandoned, .key = offer.key});
    throw;
  }
}

void Activator::on_outcome(const Outcome& outcome) {
  if (outcome.kind == Outcome::Kind::failed || outcome.reason == "attempts_exhausted") {
    const std::lock_guard lock(mutex_);
    OpenJob& job = open_jobs_.at(outcome.key);
    if (job.retries_used < retries_ && !stopping_) {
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
    const std::lock_guard lock(mutex_);
    open_jobs_.erase(outcome->key);
    ++(outcome->kind == Outcome::Kind::completed ? counts_.completed : counts_.failed);
    if (counts_.open() == 0) all_done_.notify_all();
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
    std::optional<Offer> offer = stopping_ ? std::nullopt : open_jobs_.at(failure.key).offer;
    if (offer) ++counts_.retried;
    lock.unlock();
    try {
      if (offer) {
        offer->again = false;
        streamer_.offer(*offer);
      }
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
  std::unique_lock lock(mutex_);
  stopping_ = true;
  for (const auto& [key, job] : open_jobs_) streamer_.cancel(key);
  lock.unlock();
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
