#include "sidecar/activator/postgres/verdict.hpp"

#include <absl/strings/str_replace.h>

#include <cmath>

#include "codec/base/text.hpp"
#include "codec/msgpack/json.hpp"

namespace jobstream::postgres {
namespace {

constexpr std::size_t max_error_bytes = 64 * kibibyte;
constexpr Millis max_retry_after = std::chrono::days(365);

/// A column of type text cannot hold a zero byte.
std::string storable_text(std::string_view text) {
  return absl::StrReplaceAll(std::string(codec::truncate_utf8(text, max_error_bytes)), {{{"\0", 1}, "\\u0000"}});
}

std::string to_ascii(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte > '~'; }, '?');
  return text;
}

/// The job has had its effects, and another run would most likely give the same result, so it is not retried.
Verdict unstorable_result(std::string_view cause) {
  return {.kind = Verdict::Kind::dead,
          .error = "the job completed, but jsonb cannot hold its result: " + std::string(cause),
          .error_code = "unstorable_result"};
}

Millis back_off(Attempts attempts, const RetryPolicy& policy, double jitter) {
  const double doubled_ms = std::ldexp(static_cast<double>(policy.delay.count()), attempts.ended);
  const double capped_ms = std::min(doubled_ms, static_cast<double>(policy.max_delay.count()));
  return Millis(std::llround(capped_ms * (1 + jitter) / 2));
}

std::string describe_return(const Outcome& outcome) {
  const std::string& reason = outcome.reason;
  if (reason == invalid_job) return "the row is no job: " + outcome.error;
  if (reason == "too_large") return "the job is over the sidecar's --max-job-bytes";
  if (reason == "attempts_exhausted")
    return "the job lost the sidecar's --max-attempts leases: its gateways died, or it ran past its deadline";
  return "the sidecar returned the job as " + reason;
}

}  // namespace

Verdict judge(const Outcome& outcome, Attempts attempts, const RetryPolicy& policy, double jitter) {
  if (outcome.kind == Outcome::Kind::completed) {
    const std::string_view loss = codec::find_json_loss(outcome.variables.view().msgpack());
    if (!loss.empty()) return unstorable_result("it has " + std::string(loss));
    return {.result = outcome.variables.to_json()};
  }
  if (outcome.reason == "cancelled") return {.kind = Verdict::Kind::cancelled};

  const bool is_failure = outcome.kind == Outcome::Kind::failed;
  Verdict verdict{.kind = Verdict::Kind::dead,
                  .error = storable_text(is_failure ? outcome.error : describe_return(outcome)),
                  .error_code = storable_text(is_failure ? outcome.code : outcome.reason)};
  if (verdict.error.empty()) verdict.error = "the worker gave no reason";
  if (!outcome.checkpoint.empty()) verdict.checkpoint = outcome.checkpoint.view().msgpack();
  if (outcome.reason == "too_large" || outcome.reason == invalid_job || attempts.ended >= attempts.max - 1)
    return verdict;
  verdict.kind = Verdict::Kind::retried;
  verdict.delay =
      outcome.retry_after ? std::min(*outcome.retry_after, max_retry_after) : back_off(attempts, policy, jitter);
  return verdict;
}

Verdict replace_refused(Verdict refused, std::string_view cause) {
  if (refused.kind == Verdict::Kind::completed) refused = unstorable_result(cause);
  refused.error = to_ascii(std::move(refused.error));
  refused.error_code = to_ascii(std::move(refused.error_code));
  return refused;
}

}  // namespace jobstream::postgres
