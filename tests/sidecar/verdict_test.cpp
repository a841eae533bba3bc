// What the PostgreSQL activator stores for each outcome.
#include "sidecar/activator/postgres/verdict.hpp"

#include <cmath>

#include "tests/check.hpp"

namespace jobstream::test {

BOOST_AUTO_TEST_SUITE(postgres_verdicts)

using postgres::judge;
using postgres::Verdict;

const Outcome plain_failure{.kind = Outcome::Kind::failed, .error = "no"};

BOOST_AUTO_TEST_CASE(the_back_off_doubles_up_to_its_limit_and_jitter_takes_up_to_half) {
  const auto delay_ms = [](std::int32_t ended, double jitter) {
    return judge(plain_failure, {ended, INT32_MAX}, {}, jitter).delay.count();
  };
  BOOST_TEST(delay_ms(0, 0) == 500);
  BOOST_TEST(delay_ms(0, 1) == 1000);
  BOOST_TEST(delay_ms(3, 1) == 8000);
  BOOST_TEST(delay_ms(12, 0) == 1'800'000);
  BOOST_TEST(delay_ms(INT32_MAX - 2, 1) == 3'600'000);
}

BOOST_AUTO_TEST_CASE(a_workers_own_delay_replaces_the_back_off) {
  Outcome outcome = plain_failure;
  for (const Millis asked : {Millis(0), Millis(std::chrono::hours(5))}) {
    outcome.retry_after = asked;
    BOOST_CHECK(judge(outcome, {4, 20}, {}, 0.3).delay == asked);
  }
  outcome.retry_after = Millis::max();
  BOOST_CHECK(judge(outcome, {4, 20}, {}, 0.3).delay == std::chrono::days(365));
}

BOOST_AUTO_TEST_CASE(a_job_dies_on_its_last_attempt_or_when_no_retry_could_help) {
  BOOST_CHECK(judge(plain_failure, {1, 3}, {}, 0).kind == Verdict::Kind::retried);
  BOOST_CHECK(judge(plain_failure, {2, 3}, {}, 0).kind == Verdict::Kind::dead);
  const auto returned_as = [](std::string_view reason) {
    return judge({.kind = Outcome::Kind::returned, .reason = std::string(reason)}, {0, 3}, {}, 0).kind;
  };
  BOOST_CHECK(returned_as("attempts_exhausted") == Verdict::Kind::retried);
  BOOST_CHECK(returned_as("too_large") == Verdict::Kind::dead);
  BOOST_CHECK(returned_as(postgres::invalid_job) == Verdict::Kind::dead);
  BOOST_CHECK(returned_as("cancelled") == Verdict::Kind::cancelled);
}

BOOST_AUTO_TEST_CASE(an_error_is_made_to_fit_a_text_column) {
  const Outcome outcome{.kind = Outcome::Kind::failed, .error = std::string("a\0", 2) + std::string(100'000, 'b')};
  const std::string error = judge(outcome, {}, {}, 0).error;
  BOOST_TEST(error.starts_with("a\\u0000b"));
  BOOST_TEST(error.size() < 66'000U);
  const Verdict replaced = postgres::replace_refused({.kind = Verdict::Kind::retried, .error = "é!"}, "cause");
  BOOST_CHECK(replaced.kind == Verdict::Kind::retried);
  BOOST_TEST(replaced.error == "?\?!");
}

BOOST_AUTO_TEST_CASE(a_result_that_json_would_change_is_not_stored_as_another) {
  const Verdict verdict = judge({.variables = Variables().set("n", std::nan(""))}, {0, 20}, {}, 0);
  BOOST_CHECK(verdict.kind == Verdict::Kind::dead);
  BOOST_TEST(contains(verdict.error, "NaN"));
  BOOST_TEST(verdict.result.empty());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
