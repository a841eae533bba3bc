#pragma once

#include <functional>
#include <optional>
#include <random>
#include <string>

#include "codec/base/units.hpp"

namespace jobstream::runner {

/// Says when the service may get jobs, from what its requests and probes have met. It has no socket and no clock.
class Availability {
 public:
  static constexpr Millis first_back_off{100};
  /// A probe costs the service next to nothing, whereas each try of a busy one sends it jobs.
  static constexpr Millis longest_probe_pause{1000};
  static constexpr Millis longest_back_off{5000};
  static constexpr std::chrono::seconds longest_retry_after{3600};
  /// A lasting state is logged no more often.
  static constexpr std::chrono::seconds remark_period{30};

  /// At first the service is in doubt, and a probe is due.
  Availability(std::string service_name, std::function<void(std::string_view)> log, std::uint32_t seed)
      : name_("the service at " + std::move(service_name)), log_(std::move(log)), random_(seed) {}

  [[nodiscard]] bool takes_jobs(Instant now) const { return !is_in_doubt_ && now >= paused_until_; }
  [[nodiscard]] bool needs_probe(Instant now) const { return is_in_doubt_ && now >= paused_until_; }
  /// When one of those two next changes by itself.
  [[nodiscard]] Instant next_due(Instant now) const { return paused_until_ > now ? paused_until_ : never; }

  /// A probe has connected.
  void on_reachable();
  /// A problem is logged only if its `kind` is not that of the one before.
  void on_unreachable(int kind, const std::string& problem, Instant now);
  /// A request has broken, so the service may have crashed.
  void on_broken(Instant now);
  /// A `retry_after` of zero stands for none.
  void on_busy(long status, std::chrono::seconds retry_after, Instant now);
  /// The service has dealt with a job, in whatever way.
  void on_answered() { back_off_ = {}; }

 private:
  /// Does nothing during a pause, since requests that were sent together meet the same trouble.
  void back_off(Millis longest, Instant now);

  std::string name_;
  std::function<void(std::string_view)> log_;
  std::minstd_rand random_;
  bool is_in_doubt_ = true;
  Instant paused_until_;
  Millis back_off_{};
  std::optional<int> logged_problem_;
  Instant log_busy_at_;
};

}  // namespace jobstream::runner
