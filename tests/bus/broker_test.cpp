#include <set>

#include "tests/bus/live_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

BOOST_FIXTURE_TEST_SUITE(broker_library, LiveRig)

BOOST_AUTO_TEST_CASE(a_broker_finds_a_stream_and_pushes_to_it) {
  gateway.add_worker(
      {.job_type = "pay", .capacity = 1, .properties = {.lease = 9min, .worker_name = "billing"}, .id = "w1"},
      jobs.sink());
  broker.offer({0, "pay"});
  jobs.take().complete();
  outcomes.take();
  BOOST_TEST(broker.streams("pay", "other").empty());
  const GatewayStream stream = broker.streams("pay").at(0);
  BOOST_CHECK(stream.properties().lease == 9min && stream.properties().worker_name == "billing" &&
              stream.workers().at(0).worker_id == "w1");

  stream.push({1, "pay"});
  Job pushed = jobs.take();
  BOOST_CHECK(stream.push({1, "pay"}) == Admission::duplicate);
  stream.push({2, "pay"});
  const Outcome yielded = outcomes.take();
  BOOST_CHECK(yielded.key == 2 && yielded.reason == "yielded");
}

BOOST_AUTO_TEST_CASE(a_type_that_no_one_serves_is_pushed_back_on_alone) {
  GatewayStreamer narrow(
      {.endpoint = sidecar.endpoint(), .connection = quiet(), .on_outcome = outcomes.sink(), .max_pending_jobs = 2});
  gateway.add_worker({"served"}, [](Job job) { job.complete(); });
  narrow.offer({"a", "nobody"});
  narrow.offer({"b", "nobody"});
  BOOST_CHECK(narrow.try_offer({"c", "nobody"}) == Admission::busy);
  for (int key = 0; key < 50; ++key) narrow.offer({key, "served"});
  for (int key = 0; key < 50; ++key) BOOST_CHECK(outcomes.take().kind == Outcome::Kind::completed);

  narrow.close();
  narrow.wait();
  BOOST_TEST(outcomes.take().to_json() == R"({"event":"abandoned","key":"a"})");
  BOOST_CHECK(outcomes.take().kind == Outcome::Kind::abandoned);
  BOOST_CHECK_THROW(narrow.offer({"d", "nobody"}), Error);
}

BOOST_AUTO_TEST_CASE(wait_says_why_the_client_gave_up) {
  Connection connection = quiet();
  connection.namespace_name = "absent";
  GatewayStreamer lost({.endpoint = sidecar.endpoint(), .connection = connection});
  BOOST_TEST(contains(error_of<Error>([&] { lost.wait(); }), "unknown_namespace"));
}

BOOST_AUTO_TEST_CASE(a_term_needs_a_name_and_confirm_needs_its_option) {
  BOOST_CHECK_THROW(GatewayStreamer({.endpoint = sidecar.endpoint(), .term = 1}), std::invalid_argument);
  BOOST_CHECK_THROW(broker.confirm({}), std::logic_error);
}

BOOST_AUTO_TEST_CASE(a_result_answers_its_own_run_until_it_is_confirmed) {
  std::atomic<int> starts = 0;
  gateway.add_worker({"pay"}, [&](Job job) { job.complete(Variables().set("start", ++starts)); });
  GatewayStreamer storing(
      {.endpoint = sidecar.endpoint(), .connection = quiet(), .on_outcome = outcomes.sink(), .confirms = true});
  const auto start_that_answers = [&](std::uint32_t run) {
    storing.offer({.key = 1, .job_type = "pay", .run = run});
    const Outcome outcome = outcomes.take();
    BOOST_TEST(outcome.run == run);
    return outcome.variables["start"].as<int>();
  };
  BOOST_TEST(start_that_answers(7) == 1);
  BOOST_TEST(start_that_answers(7) == 1);
  BOOST_TEST(start_that_answers(8) == 2);
  storing.confirm({.key = 1, .run = 8});
  BOOST_TEST(start_that_answers(8) == 3);
  storing.close();
  BOOST_CHECK_NO_THROW(storing.confirm({.key = 1, .run = 8}));
}

BOOST_AUTO_TEST_CASE(full_never_reaches_the_application) {
  LiveRig small({.max_job_bytes = 20'000, .job_memory_bytes = 50'000});
  small.gateway.add_worker({"pay", 2}, [](Job job) { job.complete(); });
  Offer offer{.key = 0, .job_type = "pay", .variables = Variables().set("v", std::string(5000, 'x'))};
  for (int key = 0; key < 500; ++key) {
    offer.key = key;
    small.broker.offer(offer);
  }
  std::set<Key> completed;
  for (int count = 0; count < 500; ++count) {
    const Outcome outcome = small.outcomes.take();
    if (outcome.kind == Outcome::Kind::completed) completed.insert(outcome.key);
  }
  BOOST_TEST(completed.size() == 500U);
  small.broker.offer({.key = 1, .job_type = "pay", .variables = Variables().set("v", std::string(20'000, 'x'))});
  BOOST_TEST(small.outcomes.take().reason == "too_large");
}

BOOST_AUTO_TEST_CASE(a_successor_of_the_same_name_takes_over_unasked) {
  gateway.add_worker({"pay"}, jobs.sink());
  GatewayStreamer first({.endpoint = sidecar.endpoint(), .connection = quiet("b")});
  first.offer({1, "pay"});
  Job running = jobs.take();
  first.close();
  GatewayStreamer second({.endpoint = sidecar.endpoint(), .connection = quiet("b"), .on_outcome = outcomes.sink()});
  second.offer({1, "pay"});
  running.complete(Variables().set("by", "the first run"));
  BOOST_TEST(outcomes.take().variables["by"].as<std::string>() == "the first run");
  BOOST_TEST(second.wait_until_idle(30s));
}

BOOST_AUTO_TEST_CASE(a_running_job_outlives_a_drain_that_times_out) {
  std::optional<LiveSidecar> restarting(std::in_place);
  const std::string endpoint = restarting->endpoint();
  GatewayStreamer patient({.endpoint = endpoint, .connection = quiet(), .on_outcome = outcomes.sink()});
  gateway.add_sidecar(endpoint);
  gateway.add_worker({"pay"}, jobs.sink());
  patient.offer({1, "pay"});
  Job running = jobs.take();
  restarting.emplace(core::Limits(), endpoint);
  running.complete(Variables().set("by", "the first run"));
  BOOST_TEST(outcomes.take().variables["by"].as<std::string>() == "the first run");
}

BOOST_AUTO_TEST_SUITE_END()
