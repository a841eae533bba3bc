// The broker's state machine, against a sidecar that the test plays.
#include "tests/bus/scripted_sidecar.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

BOOST_FIXTURE_TEST_SUITE(broker_session, ScriptedSidecar)

BOOST_AUTO_TEST_CASE(hello_has_the_term_the_features_and_the_last_roster) {
  BOOST_TEST(Value(hellos.at(0))["term"].as<int>() == 7);
  BOOST_TEST(Value(hellos.at(0))["features"].to_json() == R"(["moves","confirmations","steering"])");
  const ScriptedSidecar plain(bus::BrokerOptions{});
  BOOST_TEST(Value(plain.hellos.at(0))["features"].to_json() == R"(["moves","steering"])");

  welcome();
  for (const std::uint64_t version : {1U, 2U}) {
    codec::EventsWriter events = next_events();
    events.add_roster({.instance = 3, .version = version, .digest = 4});
    deliver(events.message());
  }
  cut();
  codec::RequestReader hello(hellos.at(1));
  BOOST_TEST(codec::read_hello(hello).roster.value_or(codec::Roster()).version == 2U);
}

BOOST_AUTO_TEST_CASE(a_deposed_leader_abandons_its_jobs_and_never_dials_again) {
  ScriptedSidecar refused;
  for (ScriptedSidecar* each : {static_cast<ScriptedSidecar*>(this), &refused}) each->session.offer({1, "t"}, {});
  refused.deliver(codec::write_error(1, codec::Refusal(codec::Code::deposed, "a higher term leads")));
  welcome();
  deliver(next_events(codec::Ending::deposed).message());

  for (ScriptedSidecar* each : {static_cast<ScriptedSidecar*>(this), &refused}) {
    each->session.advance(now + 1h);
    BOOST_TEST(each->hellos.size() == 1U);
    BOOST_CHECK(each->notices.back().kind == Notice::Kind::failed && each->notices.back().code == "deposed");
    BOOST_CHECK(each->session.take_outcomes().at(0).kind == Outcome::Kind::abandoned);
  }
}

BOOST_AUTO_TEST_CASE(only_a_drained_job_that_may_have_started_is_offered_again) {
  session.offer({1, "t"}, {});
  session.offer({2, "t"}, {});
  session.offer({.key = 3, .job_type = "t", .again = true}, {});
  welcome();
  answer();
  for (const std::uint64_t key : {1U, 2U, 3U})
    emit({.kind = codec::EventKind::returned, .key = {key, {}}, .reason = "draining", .unstarted = key != 2});
  cut();
  welcome();
  BOOST_TEST(answer() == "offer:1,2+,3+");
}

BOOST_AUTO_TEST_CASE(confirmations_wait_only_for_the_batch_before_them) {
  welcome();
  for (const Outcome& outcome : {finish(1), finish(2), finish(3)}) confirm(outcome);
  confirm({.kind = Outcome::Kind::returned, .key = 4});
  BOOST_TEST(last_run() == 5U);
  BOOST_TEST(answer() == "confirm:1");
  BOOST_TEST(answer() == "confirm:2,3");
  cut();
  welcome();
  BOOST_TEST(answer() == "");
}

BOOST_AUTO_TEST_CASE(a_confirmation_waits_for_the_offers_reply_but_for_no_further_offer) {
  welcome();
  const Outcome result = finish(1);
  session.offer({2, "t"}, {});
  session.flush(now);
  confirm(result);
  BOOST_TEST(answer() == "offer:2");
  BOOST_TEST(answer() == "confirm:1");
}

BOOST_AUTO_TEST_CASE(unanswered_confirmations_go_before_the_next_sessions_offers) {
  welcome();
  const std::array results{finish(1), finish(2), finish(3)};
  confirm(results[0]);
  confirm(results[1]);
  session.offer({2, "t"}, {});
  session.flush(now);
  cut();
  confirm(results[2]);
  session.offer({3, "t"}, {});
  welcome();
  // The retry of 2 may be running, and that of 3 has not been sent.
  BOOST_TEST(answer() == "confirm:1,3 offer:2+,3");
}

BOOST_AUTO_TEST_CASE(a_retry_is_a_new_run_and_confirms_the_one_before) {
  welcome();
  session.offer({1, "t"}, {});
  session.flush(now);
  const std::uint32_t first_run = last_run();
  answer();
  emit({.kind = codec::EventKind::failed, .key = {1, {}}, .run = first_run});
  session.offer({1, "t"}, {});
  session.flush(now);
  BOOST_CHECK(last_run() != first_run && last_run() != 0);
  confirm(session.take_outcomes().at(0));
  BOOST_TEST(answer() == "offer:1");
  confirm(finish(2));
  BOOST_TEST(answer() == "confirm:2");
}

BOOST_AUTO_TEST_CASE(a_given_run_is_sent_with_again) {
  session.offer({.key = 1, .job_type = "t", .again = true, .run = 2}, {});
  welcome();
  BOOST_TEST(last_run() == 2U);
}

BOOST_AUTO_TEST_CASE(every_confirmation_goes_before_bye_even_if_it_must_wait_for_room) {
  welcome();
  const std::string padding(200, 'x');
  constexpr int more_than_fit_in_flight = 30'000;
  for (int count = 0; count < more_than_fit_in_flight; ++count) confirm({.key = padding + std::to_string(count)});
  session.leave(now);
  std::string sent = answer();
  BOOST_TEST(!sent.ends_with("bye"));
  sent += answer();
  BOOST_TEST(sent.ends_with(std::to_string(more_than_fit_in_flight - 1) + "\" bye"));
  BOOST_TEST(std::ranges::count(sent, '"') == 2 * more_than_fit_in_flight);
  BOOST_TEST(session.is_over());
}

BOOST_AUTO_TEST_CASE(a_released_sidecar_is_sent_no_confirmation) {
  welcome();
  confirm(finish(1));
  cut();
  welcome({});
  confirm(finish(2));
  BOOST_TEST(answer() == "");
}

BOOST_AUTO_TEST_SUITE_END()
