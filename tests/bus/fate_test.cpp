// What a handler learns of its result.
#include "tests/bus/live_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

namespace {

bool is_ready(const std::future<Fate>& fate, std::chrono::seconds patience = 0s) {
  return fate.wait_for(patience) == std::future_status::ready;
}

Fate wait_for(std::future<Fate>& fate) {
  BOOST_REQUIRE(is_ready(fate, 30s));
  return fate.get();
}

}  // namespace

struct FateRig : LiveRig {
  FateRig() { gateway.add_worker({"pay", 1}, jobs.sink()); }

  GatewayStreamer::Options confirming() {
    return {.endpoint = sidecar.endpoint(), .connection = quiet("b"), .on_outcome = outcomes.sink(), .confirms = true};
  }
  /// Completes the next job.
  std::future<Fate> complete() {
    Job job = jobs.take();
    std::future<Fate> fate = job.fate();
    job.complete();
    return fate;
  }

  GatewayStreamer storing_broker{confirming()};
};

BOOST_FIXTURE_TEST_SUITE(fates, FateRig)

BOOST_AUTO_TEST_CASE(a_result_is_stored_once_its_broker_confirms_and_its_slot_is_free_before) {
  storing_broker.offer({1, "pay"});
  storing_broker.offer({2, "pay"});
  std::future<Fate> first = complete();
  std::future<Fate> second = complete();
  const Outcome first_outcome = outcomes.take();
  storing_broker.confirm(outcomes.take());
  BOOST_CHECK(wait_for(second) == Fate::stored);
  BOOST_TEST(!is_ready(first));
  storing_broker.confirm(first_outcome);
  BOOST_CHECK(wait_for(first) == Fate::stored);
}

BOOST_AUTO_TEST_CASE(a_result_is_stored_by_the_next_broker_of_the_name) {
  storing_broker.offer({1, "pay"});
  std::future<Fate> fate = complete();
  outcomes.take();
  storing_broker.close();
  GatewayStreamer successor(confirming());
  successor.offer({.key = 1, .job_type = "pay", .again = true});
  successor.confirm(outcomes.take());
  BOOST_CHECK(wait_for(fate) == Fate::stored);
}

BOOST_AUTO_TEST_CASE(the_result_of_a_cancelled_job_is_superseded) {
  storing_broker.offer({1, "pay"});
  Job job = jobs.take();
  storing_broker.cancel(1);
  until([&] { return job.stop_token().stop_requested(); });
  std::future<Fate> fate = job.fate();
  job.complete();
  BOOST_CHECK(wait_for(fate) == Fate::superseded);
}

BOOST_AUTO_TEST_CASE(a_release_is_superseded_and_each_future_hears_it) {
  storing_broker.offer({1, "pay"});
  Job job = jobs.take();
  std::future<Fate> first = job.fate();
  std::future<Fate> second = job.fate();
  job.release();
  BOOST_CHECK(wait_for(first) == Fate::superseded && wait_for(second) == Fate::superseded);
  BOOST_CHECK_THROW(std::ignore = job.fate(), std::logic_error);
  jobs.take();
}

BOOST_AUTO_TEST_CASE(the_fate_is_unknown_if_the_broker_does_not_confirm) {
  broker.offer({1, "pay"});
  std::future<Fate> fate = complete();
  BOOST_CHECK(wait_for(fate) == Fate::unknown);
}

BOOST_AUTO_TEST_CASE(the_fate_is_unknown_if_the_gateway_closes_first) {
  storing_broker.offer({1, "pay"});
  std::future<Fate> fate = complete();
  outcomes.take();
  gateway.close(0s);
  BOOST_CHECK(wait_for(fate) == Fate::unknown);
}

BOOST_AUTO_TEST_CASE(a_job_that_outlives_its_gateway_is_superseded) {
  auto hasty = std::make_unique<Gateway>(quiet());
  hasty->add_sidecar(sidecar.endpoint());
  hasty->add_worker({"ship"}, jobs.sink());
  storing_broker.offer({1, "ship"});
  Job orphan = jobs.take();
  std::future<Fate> before = orphan.fate();
  hasty->close(0s);
  hasty.reset();
  std::future<Fate> after = orphan.fate();
  orphan.complete();
  BOOST_CHECK(wait_for(before) == Fate::superseded && wait_for(after) == Fate::superseded);
}

BOOST_AUTO_TEST_CASE(the_result_memory_must_not_be_zero) {
  BOOST_TEST(contains(error_of([this] { gateway.set_result_memory(0); }), "result memory"));
}

BOOST_AUTO_TEST_SUITE_END()
