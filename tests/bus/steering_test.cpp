// Priorities, keys, controls and progress through the public libraries and a real sidecar.
#include "tests/bus/live_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

BOOST_FIXTURE_TEST_SUITE(steering_libraries, LiveRig)

BOOST_AUTO_TEST_CASE(a_paused_type_waits_and_then_starts_its_most_urgent_job_of_any_tenant) {
  broker.pause("t");
  gateway.add_worker({.job_type = "t", .capacity = 1, .properties = {.all_tenants = true}}, jobs.sink());
  gateway.add_worker({"other"}, [](Job job) { job.complete(); });
  until([this] { return !broker.streams("t").empty(); });
  broker.offer({.key = "bulk", .job_type = "t", .tenant = "a"});
  broker.offer({.key = "urgent", .job_type = "t", .tenant = "b", .priority = 7});
  broker.offer({"unpaused", "other"});
  const Outcome outcome = outcomes.take();
  BOOST_CHECK(outcome.key == "unpaused" && outcome.waited && outcome.ran);
  broker.resume("t");
  BOOST_TEST(jobs.take().priority() == 7);
  BOOST_CHECK(jobs.take().key() == "bulk");
}

BOOST_AUTO_TEST_CASE(a_blocked_key_delays_no_other_in_a_full_sidecar) {
  core::Limits limits;
  limits.job_memory_bytes = 256 * kibibyte;
  limits.max_job_bytes = 16 * kibibyte;
  LiveRig small(limits);
  small.gateway.add_worker({"t"}, small.jobs.sink());
  const Variables input = Variables().set("v", std::string(4 * kibibyte, 'x'));
  constexpr int backlog = 200;
  for (int key = 0; key < backlog; ++key)
    small.broker.offer({.key = key, .job_type = "t", .variables = input, .concurrency_key = "blocked"});
  Job first = small.jobs.take();
  small.broker.offer({.key = "free", .job_type = "t", .variables = input, .concurrency_key = "other"});
  BOOST_CHECK(small.jobs.take().key() == "free");
  first.complete();
  for (int key = 1; key < backlog; ++key) BOOST_REQUIRE(small.jobs.take().key() == key);
}

BOOST_AUTO_TEST_CASE(progress_reaches_the_broker_the_next_attempt_and_a_retry) {
  Inbox<std::string> heard;
  GatewayStreamer listener({.endpoint = sidecar.endpoint(),
                            .connection = quiet(),
                            .on_outcome = outcomes.sink(),
                            .on_progress = [sink = heard.sink()](const Key& key, const Variables& value) {
                              sink(key.to_string() + value.to_json());
                            }});
  gateway.add_worker({"t"}, jobs.sink());
  listener.offer({1, "t"});
  Job job = jobs.take();
  BOOST_TEST(job.checkpoint().to_json() == "{}");
  BOOST_CHECK_THROW(job.progress(Variables().set("v", std::string(4096, 'x'))), std::invalid_argument);
  job.progress(Variables().set("step", 0));
  BOOST_TEST(heard.take() == R"(1{"step":0})");
  for (int step = 1; step <= 1000; ++step) job.progress(Variables().set("step", step));
  job.release();

  job = jobs.take();
  BOOST_TEST(job.checkpoint()["step"].as<int>() == 1000);
  job.progress(Variables().set("step", 1001));
  job.fail({"no"});
  listener.offer({.key = 1, .job_type = "t", .checkpoint = outcomes.take().checkpoint});
  BOOST_TEST(jobs.take().checkpoint()["step"].as<int>() == 1001);
}

BOOST_AUTO_TEST_CASE(controls_that_one_broker_stores_reach_another_at_the_next_sidecar) {
  Inbox<Control> heard;
  const GatewayStreamer storing({.endpoint = sidecar.endpoint(), .connection = quiet(), .on_control = heard.sink()});
  broker.limit("t", 2.5);
  const Control rate = heard.take();
  BOOST_CHECK(rate.kind == Control::Kind::rate && rate.per_second == 2.5 && rate.by.starts_with("broker "));
  broker.pause("t", 1h);
  const Control pause = heard.take();
  BOOST_TEST(pause.until_unix_ms - pause.set_at_unix_ms == 3'600'000U);

  const LiveSidecar next;
  const GatewayStreamer restored({.endpoint = next.endpoint(), .connection = quiet(), .controls = {pause, rate}});
  const GatewayStreamer other({.endpoint = next.endpoint(), .connection = quiet(), .on_control = heard.sink()});
  const std::array told{heard.take(), heard.take()};
  BOOST_CHECK(std::ranges::is_permutation(told, std::array{pause, rate}));
}

BOOST_AUTO_TEST_CASE(bad_controls_throw) {
  BOOST_TEST(contains(error_of([this] { broker.pause(""); }), "job_type"));
  BOOST_TEST(contains(error_of([this] { broker.pause("t", 0ms); }), "duration"));
  BOOST_TEST(contains(error_of([this] { broker.limit("t", 0); }), "per_second"));
  BOOST_CHECK_THROW(GatewayStreamer({.endpoint = sidecar.endpoint(), .controls = {Control()}}), std::invalid_argument);
  broker.close();
  BOOST_CHECK_THROW(broker.resume("t"), Error);
}

BOOST_AUTO_TEST_SUITE_END()
