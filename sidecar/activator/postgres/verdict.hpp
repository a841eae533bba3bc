// What an outcome means for its job's row.
#pragma once

#include "codec/base/units.hpp"
#include "jobstream/broker.hpp"

namespace jobstream::postgres {

struct RetryPolicy {
  /// After the first failure. It doubles with each further one.
  Millis delay = std::chrono::seconds(1);
  Millis max_delay = std::chrono::hours(1);
};

struct Attempts {
  /// Before this run.
  std::int32_t ended = 0;
  std::int32_t max = 1;
};

/// An empty field leaves the row's as it is.
struct Verdict {
  enum class Kind : std::uint8_t { completed, retried, dead, cancelled };

  Kind kind = Kind::completed;
  /// JSON.
  std::string result{};
  std::string error{};
  std::string error_code{};
  /// MessagePack.
  std::string checkpoint{};
  /// Of a retry.
  Millis delay{0};
};

/// The reason with which the activator itself returns a row that it cannot offer. The outcome's `error` says why.
inline constexpr std::string_view invalid_job = "invalid_job";

/// `jitter` is a random number from 0 to 1. The outcome must not be `abandoned`.
Verdict judge(const Outcome& outcome, Attempts attempts, const RetryPolicy& policy, double jitter);
/// What to store instead of a verdict that the database has refused. Any database can hold it.
Verdict replace_refused(Verdict refused, std::string_view cause);

}  // namespace jobstream::postgres
