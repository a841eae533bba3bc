#include <latch>

#include "tests/bus/live_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

BOOST_FIXTURE_TEST_SUITE(gateway_library, LiveRig)

BOOST_AUTO_TEST_CASE(a_job_reports_once_from_any_thread) {
  gateway.add_worker({.job_type = "pay", .properties = {.fetch_variables = {"amount"}, .tenants = {"acme"}}},
                     jobs.sink());
  broker.offer(
      {"order-1", "pay", "acme", Variables().set("process", "p"), Variables().set("amount", 12).set("card", "x")});
  Job job = jobs.take();
  BOOST_CHECK(job.key() == "order-1" && job.job_type() == "pay" && job.tenant() == "acme" && job.attempt() == 1);
  BOOST_TEST(job.headers().to_json() + job.variables().to_json() == R"({"process":"p"}{"amount":12})");
  BOOST_TEST(job.fail({"declined", "CARD", 500ms, Variables().set("left", 2)}));
  BOOST_TEST(!job.complete());
  const Outcome outcome = outcomes.take();
  BOOST_CHECK(outcome.kind == Outcome::Kind::failed && outcome.error == "declined" && outcome.code == "CARD" &&
              outcome.retry_after == 500ms);
  BOOST_TEST(outcome.variables["left"].as<int>() == 2);
}

BOOST_AUTO_TEST_CASE(a_handler_that_throws_or_drops_its_job_fails_it) {
  gateway.add_worker({"throws"},
                     [](Job job) { job.complete(Variables().set("n", job.variables()["amount"].as<int>())); });
  gateway.add_worker({"drops"}, jobs.sink());
  broker.offer({1, "throws"});
  BOOST_TEST(outcomes.take().error == R"("variables" has no "amount")");
  broker.offer({2, "drops"});
  jobs.take();
  BOOST_TEST(outcomes.take().code == "dropped");
}

BOOST_AUTO_TEST_CASE(blocking_handlers_use_the_whole_capacity) {
  std::latch all_running(20);
  gateway.add_worker({"pay", 20}, [&](Job job) {
    all_running.count_down();
    until([&] { return all_running.try_wait(); });
    job.complete();
  });
  for (int key = 0; key < 20; ++key) broker.offer({key, "pay"});
  for (int key = 0; key < 20; ++key) BOOST_CHECK(outcomes.take().kind == Outcome::Kind::completed);
}

BOOST_AUTO_TEST_CASE(the_stop_token_fires_on_revocation_and_auto_extend_prevents_that) {
  Inbox<Job> extended;
  gateway.add_worker({.job_type = "extended", .properties = {.lease = 600ms}, .auto_extend = true}, extended.sink());
  gateway.add_worker({.job_type = "fixed", .capacity = 1, .properties = {.lease = 1300ms}}, jobs.sink());
  broker.offer({1, "extended"});
  Job survivor = extended.take();
  broker.offer({2, "fixed"});
  Job overdue = jobs.take();
  const std::stop_callback on_stop(overdue.stop_token(), [&] { overdue.complete(); });
  Job second = jobs.take();
  BOOST_TEST(second.attempt() == 2U);
  BOOST_TEST(!survivor.stop_token().stop_requested());

  broker.cancel(1);
  BOOST_TEST(outcomes.take().reason == "cancelled");
  until([&] { return survivor.stop_token().stop_requested(); });
}

BOOST_AUTO_TEST_CASE(a_result_that_is_too_large_fails_its_job_alone) {
  gateway.add_worker(
      {"pay"}, [](Job job) { job.complete(Variables().set("text", std::string(job.key().number() * mebibyte, 'x'))); });
  broker.offer({5, "pay"});
  BOOST_TEST(outcomes.take().code == "result_too_large");
  broker.offer({3, "pay"});
  BOOST_TEST(outcomes.take().variables["text"].as<std::string_view>().size() == 3 * mebibyte);
}

BOOST_AUTO_TEST_CASE(a_job_knows_how_large_its_result_may_be) {
  LiveRig strict({.max_job_bytes = 5000});
  strict.gateway.add_worker({"pay"}, strict.jobs.sink());
  strict.broker.offer({1, "pay"});
  BOOST_TEST(strict.jobs.take().max_result_bytes() == 5000U);
}

BOOST_AUTO_TEST_CASE(closing_waits_for_running_jobs_and_takes_no_more) {
  gateway.add_worker({"pay", 1}, jobs.sink());
  broker.offer({1, "pay"});
  broker.offer({2, "pay"});
  Job running = jobs.take();
  gateway.close();
  until([this] { return broker.streams("pay").empty(); });
  running.complete();
  gateway.wait();
  BOOST_CHECK(outcomes.take().key == 1);
  BOOST_CHECK(notices.take().kind == Notice::Kind::connected && notices.take().kind == Notice::Kind::closed);

  Gateway successor(quiet());
  successor.add_sidecar(sidecar.endpoint());
  successor.add_worker({"pay"}, jobs.sink());
  BOOST_TEST(jobs.take().attempt() == 1U);
}

BOOST_AUTO_TEST_CASE(a_job_may_outlive_a_gateway_that_stopped_waiting) {
  auto hasty = std::make_unique<Gateway>(quiet());
  hasty->add_sidecar(sidecar.endpoint());
  hasty->add_worker({"pay"}, jobs.sink());
  broker.offer({1, "pay"});
  Job orphan = jobs.take();
  const std::stop_token stop = orphan.stop_token();
  hasty->close(0s);
  hasty.reset();
  BOOST_TEST(stop.stop_requested());
  orphan.complete();
  gateway.add_worker({"pay"}, jobs.sink());
  BOOST_TEST(jobs.take().attempt() == 2U);
}

BOOST_AUTO_TEST_CASE(sidecars_and_workers_come_and_go_while_it_runs) {
  const std::string id = gateway.add_worker({"pay", 3}, [](Job job) { job.complete(); });
  const LiveSidecar second;
  GatewayStreamer second_broker({.endpoint = second.endpoint(), .connection = quiet(), .on_outcome = outcomes.sink()});
  second_broker.offer({1, "pay"});
  gateway.add_sidecar(second.endpoint());
  BOOST_CHECK(outcomes.take().kind == Outcome::Kind::completed);

  gateway.remove_sidecar(second.endpoint());
  gateway.set_capacity(id, 7);
  until([&] {
    const auto streams = broker.streams("pay");
    return second_broker.streams("pay").empty() && streams.size() == 1 && streams[0].workers().at(0).capacity == 7;
  });
  gateway.remove_worker(id);
  until([this] { return broker.streams("pay").empty(); });
  BOOST_CHECK_THROW(gateway.remove_worker(id), std::invalid_argument);
}

BOOST_AUTO_TEST_CASE(a_permanent_error_is_reported_and_not_retried) {
  Inbox<Notice> refusals;
  Gateway hasty({.session_timeout = 5ms, .on_notice = refusals.sink()});
  hasty.add_sidecar(sidecar.endpoint());
  BOOST_TEST(contains(error_of<Error>([&] { hasty.wait(); }), "session_timeout_ms"));
  const Notice notice = refusals.take();
  BOOST_CHECK(notice.kind == Notice::Kind::failed && notice.code == "invalid" && notice.endpoint == sidecar.endpoint());
  BOOST_TEST(contains(error_of([this] { gateway.add_worker({" "}, jobs.sink()); }), "job_type"));
}

BOOST_AUTO_TEST_SUITE_END()
