// Which sidecars a gateway serves, as they are added, removed and discovered.
#include "bus/runtime/wanted_sidecars.hpp"

#include "tests/bus/live_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

BOOST_AUTO_TEST_SUITE(wanted_sidecars)

BOOST_AUTO_TEST_CASE(an_address_is_wanted_while_any_name_lists_it_and_rests_after_a_refusal) {
  const auto address = bus::Endpoint::parse("192.0.2.1:5570");
  const std::string text = address.to_string();
  bus::WantedSidecars wanted;
  for (const char* name : {"one", "two"}) {
    wanted.add_name(name);
    wanted.set_addresses(name, {address});
  }
  const Instant now{1h};
  wanted.on_given_up(text, now);
  BOOST_TEST(!wanted.may_try(text, now + 9s));
  BOOST_TEST(wanted.may_try(text, now + 10s));
  BOOST_TEST(wanted.set_addresses("one", {}).empty());
  BOOST_TEST(wanted.set_addresses("two", {}) == std::vector{text});
  BOOST_TEST(wanted.may_try(text, now));
}

BOOST_AUTO_TEST_CASE(an_added_sidecar_that_refuses_is_tried_again_until_it_is_removed) {
  bus::WantedSidecars wanted;
  const Instant now{1h};
  for (const char* endpoint : {"kept", "removed"}) {
    wanted.add(endpoint);
    wanted.on_given_up(endpoint, now);
  }
  wanted.remove("removed");
  BOOST_CHECK(wanted.next_retry_at() == now + 10s);
  BOOST_TEST(wanted.take_due_retries(now + 9s).empty());
  BOOST_TEST(wanted.take_due_retries(now + 10s) == std::vector<std::string>{"kept"});
  BOOST_CHECK(wanted.next_retry_at() == never);
  wanted.on_given_up("kept", now);
  wanted.remove_refusing();
  BOOST_CHECK(wanted.next_retry_at() == never && !wanted.is_added("kept"));
}

BOOST_FIXTURE_TEST_CASE(a_sidecar_that_is_added_back_keeps_its_running_job, LiveRig) {
  gateway.add_worker({"pay"}, jobs.sink());
  broker.offer({1, "pay"});
  Job running = jobs.take();
  gateway.remove_sidecar(sidecar.endpoint());
  until([this] { return broker.streams("pay").empty(); });
  gateway.add_sidecar(sidecar.endpoint());
  broker.offer({2, "pay"});
  Job next = jobs.take();
  BOOST_CHECK(next.key() == 2 && !running.stop_token().stop_requested());
  running.complete();
  const Outcome outcome = outcomes.take();
  BOOST_CHECK(outcome.key == 1 && outcome.kind == Outcome::Kind::completed);
}

BOOST_FIXTURE_TEST_CASE(a_gateway_discovers_a_name_until_it_is_closed, LiveRig) {
  const std::string name = "localhost:" + std::to_string(bus::Endpoint::parse(sidecar.endpoint()).port);
  Gateway finder(quiet());
  finder.add_worker({"pay"}, [](Job job) { job.complete(); });
  finder.discover(name);
  finder.discover(name);
  broker.offer({1, "pay"});
  BOOST_CHECK(outcomes.take().kind == Outcome::Kind::completed);
  BOOST_TEST(contains(error_of([&] { finder.discover("localhost"); }), "name:port"));
  finder.close();
  finder.wait();
  BOOST_CHECK_THROW(finder.discover(name), Error);
}

BOOST_AUTO_TEST_SUITE_END()
