// A broker's controls and its jobs' progress, against a sidecar that the test plays.
#include "tests/bus/scripted_sidecar.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

struct SteeredBroker : ScriptedSidecar {
  SteeredBroker() : ScriptedSidecar({.tells_controls = true, .tells_progress = true}) {}

  void announce(const std::vector<Control>& controls) {
    codec::EventsWriter events = next_events();
    events.add_controls(controls);
    deliver(events.message());
  }

  void progress(std::uint64_t key, int step) {
    emit({.kind = codec::EventKind::progress,
          .key = {key},
          .variables = Variables().set("step", step).view().msgpack()});
  }

  /// The updates as `name@set_at` and `key=step`.
  std::string told() {
    std::string summary;
    for (const bus::Update& update : session.take_updates()) {
      if (!summary.empty()) summary += ' ';
      if (const auto* control = std::get_if<Control>(&update.content)) {
        summary += control->name + '@' + std::to_string(control->set_at_unix_ms);
      } else {
        const auto& [key, value] = std::get<bus::Progress>(update.content);
        summary += key.to_string() + '=' + value["step"].to_json();
      }
    }
    return summary;
  }

  [[nodiscard]] Value last_sent(std::string_view list) const { return Value(requests.back())[list].items().back(); }
  [[nodiscard]] auto count_notices(std::string_view code) const {
    return std::ranges::count(notices, code, &Notice::code);
  }
};

BOOST_FIXTURE_TEST_SUITE(broker_steering, SteeredBroker)

BOOST_AUTO_TEST_CASE(every_session_gets_all_controls_before_its_first_offer) {
  session.offer({1, "t"}, {});
  session.restore({.name = "stored", .set_at_unix_ms = 5});
  session.set_control({.name = "own"}, 7);
  welcome();
  BOOST_TEST(answer() == "control:own,stored offer:1");
  announce({{.name = "stored", .lifted = true, .set_at_unix_ms = 6}, {.name = "theirs", .set_at_unix_ms = 8}});
  BOOST_TEST(answer() == "");
  cut();
  welcome();
  BOOST_TEST(answer() == "control:own,-stored,theirs offer:1+");
}

BOOST_AUTO_TEST_CASE(the_application_hears_only_what_is_new) {
  const Control stored{.name = "a", .set_at_unix_ms = 5};
  session.restore(stored);
  welcome();
  announce({stored, {.name = "a", .lifted = true, .set_at_unix_ms = 4}, {.name = "b", .set_at_unix_ms = 1}});
  session.set_control({.name = "c"}, 9);
  announce({{.name = "c", .set_at_unix_ms = 9, .by = "broker p1"}});
  BOOST_TEST(told() == "b@1 c@9");
}

BOOST_AUTO_TEST_CASE(an_own_change_beats_a_clock_that_is_ahead_and_precedes_later_offers) {
  welcome();
  announce({{.name = "t", .set_at_unix_ms = 500}});
  session.set_control({.name = "t", .lifted = true}, 100);
  session.flush(now);
  BOOST_TEST(last_sent("controls").to_json() ==
             R"({"kind":"pause","name":"t","lifted":true,"set_at":501,"by":"broker p1"})");
  session.set_control({.name = "t"}, 100);
  session.offer({1, "t"}, {});
  BOOST_TEST(answer() == "control:-t control:t offer:1");
}

BOOST_AUTO_TEST_CASE(many_controls_go_in_batches_and_the_oldest_not_in_force_is_forgotten) {
  session.restore({.name = "in force", .set_at_unix_ms = 1});
  session.restore({.name = "expired", .until_unix_ms = 3, .set_at_unix_ms = 2});
  for (std::uint64_t number = 1; number < codec::max_controls; ++number)
    session.restore({.name = std::to_string(number), .lifted = true, .set_at_unix_ms = 10 + number});
  session.offer({1, "t"}, {});
  welcome(current, 2 * kibibyte);
  std::string sent;
  while (!requests.empty()) {
    for (const std::string& request : requests) BOOST_REQUIRE(request.size() <= 4 * kibibyte);
    sent += answer();
  }
  BOOST_TEST(std::ranges::count(sent, '-') == codec::max_controls - 1);
  BOOST_CHECK(sent.find("expired") == std::string::npos && sent.find("in force") < sent.find("offer:1"));
}

BOOST_AUTO_TEST_CASE(a_refused_control_is_a_notice) {
  session.set_control({.name = "t"}, 1);
  welcome();
  const auto id = Value(requests.at(0))["id"].as<std::uint64_t>();
  requests.clear();
  deliver(codec::write_error(id, codec::Refusal(codec::Code::limit_exceeded, "too many controls")));
  BOOST_CHECK(notices.back().kind == Notice::Kind::refused && session.is_open());
  BOOST_TEST(answer() == "");
}

BOOST_AUTO_TEST_CASE(a_bad_stored_control_is_named) {
  BOOST_TEST(contains(error_of([&] { session.restore({.kind = Control::Kind::rate, .name = "t"}); }), "per_second"));
  BOOST_TEST(contains(error_of([&] { session.restore({}); }), "name"));
}

BOOST_AUTO_TEST_CASE(an_old_sidecar_gets_no_control_or_checkpoint_and_the_broker_hears_so_once_a_session) {
  welcome({});
  session.offer({.key = 1, .job_type = "t", .checkpoint = Variables().set("step", 1)}, {});
  session.flush(now);
  BOOST_TEST(!last_sent("jobs").find("checkpoint"));
  BOOST_TEST(count_notices("unsupported") == 0);
  session.set_control({.name = "t"}, 1);
  BOOST_TEST(answer() == "offer:1");
  session.offer({.key = 2, .job_type = "t", .priority = 1}, {});
  answer();
  BOOST_TEST(count_notices("unsupported") == 1);
  session.set_control({.name = "t", .lifted = true}, 2);
  cut();
  welcome({});
  BOOST_TEST(count_notices("unsupported") == 2);
}

BOOST_AUTO_TEST_CASE(the_latest_progress_is_offered_again_and_ends_up_in_the_outcome) {
  session.offer({1, "t"}, {});
  session.offer({2, "t"}, {});
  welcome();
  answer();
  for (const int step : {1, 2}) progress(2, step);
  progress(1, 7);
  BOOST_TEST(told() == "2=1 2=2 1=7");
  cut();
  welcome();
  BOOST_TEST(last_sent("jobs")["checkpoint"].to_json() == R"({"step":2})");
  emit({.kind = codec::EventKind::completed, .key = {1}, .times = codec::JobTimes{3ms, 4ms}});
  progress(2, 3);
  emit({.kind = codec::EventKind::returned, .key = {2}, .reason = "cancelled"});
  BOOST_TEST(session.take_updates().at(0).outcomes_before == 1U);
  const std::vector<Outcome> outcomes = session.take_outcomes();
  BOOST_TEST(outcomes.at(0).to_json() == R"({"event":"completed","key":1,"waited_ms":3,"ran_ms":4})");
  BOOST_TEST(outcomes.at(0).checkpoint.empty());
  BOOST_TEST(outcomes.at(1).to_json() == R"({"event":"returned","key":2,"reason":"cancelled"})");
  BOOST_TEST(outcomes.at(1).checkpoint.to_json() == R"({"step":3})");
}

BOOST_AUTO_TEST_CASE(a_checkpoint_never_makes_a_job_too_large) {
  const auto offer_with = [this](int key, std::size_t checkpoint_bytes) {
    session.offer({.key = key,
                   .job_type = "t",
                   .variables = Variables().set("v", std::string(1900, 'x')),
                   .checkpoint = Variables().set("v", std::string(checkpoint_bytes, 'x'))},
                  {});
    session.flush(now);
    const bool has_checkpoint = last_sent("jobs").find("checkpoint").has_value();
    BOOST_TEST(answer() == "offer:" + std::to_string(key));
    return has_checkpoint;
  };
  welcome(current, 2 * kibibyte);
  BOOST_TEST(offer_with(1, 1000));
  // This one would be over max_message_bytes.
  BOOST_TEST(!offer_with(2, 4000));
}

BOOST_AUTO_TEST_CASE(an_application_that_is_far_behind_hears_only_the_latest) {
  constexpr std::size_t limit = bus::BrokerSession::max_undelivered_updates;
  session.offer({1, "t"}, {});
  session.offer({2, "t"}, {});
  welcome();
  for (int step = 1; step <= 5000; ++step) progress(1, step);
  for (const std::uint64_t unix_ms : {1U, 2U}) session.set_control({.name = "t"}, unix_ms);
  progress(2, 1);
  emit({.kind = codec::EventKind::completed, .key = {2}});
  BOOST_TEST(session.take_updates().size() == limit);
  session.on_updates_delivered(limit);
  BOOST_TEST(told() == "t@2 1=5000");
}

BOOST_AUTO_TEST_SUITE_END()
