#include "sidecar/activator/activator.hpp"

#include <algorithm>
#include <utility>

namespace jobstream::activator {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_watched_kinds = 32;

GatewayStreamer::Options calling(GatewayStreamer::Options options, std::function<void(const Outcome&)> on_outcome) {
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
      streamer_(calling(std::move(options), [this](const Outcome& outcome) { on_outcome(outcome); })),
      retrier_([this] { retry_when_due(); }) {}

Activator::~Activator() {
  {
    const std::lock_guard held(mutex_);
    stopping_ = true;
  }
  retry_added_.notify_one();
  streamer_.close();
  retrier_.join();
}

void Activator::submit(const Offer& offer) {
  {
    const std::lock_guard held(mutex_);
    ++counts_.submitted;
    if (found_unserved_.size() < max_watched_kinds) found_unserved_.try_emplace({offer.job_type, offer.tenant});
    open_jobs_[offer.key].offer = retries_ > 0 ? std::optional(offer) : std::nullopt;
  }
  try {
    streamer_.offer(offer);
  } catch (const Error&) {
    conclude({.kind = Outcome::Kind::abandoned, .key = offer.key});
    throw;
  }
}

void Activator::on_outcome(const Outcome& outcome) {
  if (outcome.kind == Outcome::Kind::failed || outcome.reason == "attempts_exhausted") {
    const std::lock_guard held(mutex_);
    OpenJob& job = open_jobs_.at(outcome.key);
    if (job.retries_used < retries_ && !stopping_) {
      due_retries_.emplace(Clock::now() + retry_delay(outcome, job.retries_used++), outcome);
      return retry_added_.notify_one();
    }
  }
  conclude(outcome);
}

void Activator::conclude(const Outcome& outcome) {
  {
    const std::lock_guard one_at_a_time(report_mutex_);
    report_(outcome);
  }
  const std::lock_guard held(mutex_);
  open_jobs_.erase(outcome.key);
  ++(outcome.kind == Outcome::Kind::completed ? counts_.completed : counts_.failed);
  if (counts_.open() == 0) all_done_.notify_all();
}

void Activator::retry_when_due() {
  std::unique_lock held(mutex_);
  while (!stopping_ || !due_retries_.empty()) {
    if (due_retries_.empty() || (!stopping_ && due_retries_.begin()->first > Clock::now())) {
      retry_added_.wait_until(held, due_retries_.empty() ? Clock::now() + 1h : due_retries_.begin()->first);
      continue;
    }
    const Outcome failure = due_retries_.extract(due_retries_.begin()).mapped();
    std::optional<Offer> offer = stopping_ ? std::nullopt : open_jobs_.at(failure.key).offer;
    if (offer) ++counts_.retried;
    held.unlock();
    try {
      if (offer) {
        offer->again = false;
        streamer_.offer(*offer);
      }
    } catch (const Error&) {
      offer.reset();
    }
    if (!offer) conclude(failure);
    held.lock();
  }
}

bool Activator::wait(std::chrono::milliseconds timeout) {
  std::unique_lock held(mutex_);
  return all_done_.wait_for(held, timeout, [this] { return counts_.open() == 0; });
}

void Activator::cancel_all() {
  std::unique_lock held(mutex_);
  stopping_ = true;
  for (const auto& [key, job] : open_jobs_) streamer_.cancel(key);
  held.unlock();
  retry_added_.notify_one();
  // A sidecar that does not answer is not waited for. Closing gives those jobs their outcome.
  wait(500ms);
}

std::vector<Activator::TypeAndTenant> Activator::newly_unserved() {
  std::unique_lock held(mutex_);
  const auto kinds = found_unserved_;
  held.unlock();
  std::vector<TypeAndTenant> unserved;
  try {
    for (const auto& [kind, found_before] : kinds) {
      if (!found_before && streamer_.streams(kind.first, kind.second, 200ms).empty()) unserved.push_back(kind);
    }
  } catch (const Error&) {
    return {};  // the connection's own notice says more
  }
  held.lock();
  for (const TypeAndTenant& kind : unserved) found_unserved_[kind] = true;
  return unserved;
}

Activator::Counts Activator::counts() const {
  const std::lock_guard held(mutex_);
  return counts_;
}

}  // namespace jobstream::activator
