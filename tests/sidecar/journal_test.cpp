#include <fmt/format.h>

#include <numeric>

#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

struct Watched : CoreRig {
  Watched() {
    pass(1ms);
    gw.add("w1", 1);
  }

  /// Such as "1:offered 1:pushed".
  std::string story(const std::string& topic) {
    std::vector<std::string> events;
    for (const Variables& message : copies[topic]) {
      for (const Value event : message["events"].items())
        events.push_back(event["key"].to_json() + ':' + event.get_or("reason", event["event"].as<std::string>()));
    }
    return fmt::format("{}", fmt::join(events, " "));
  }

  Peer& gw = gateway();
  Peer& b = broker(R"("features":["steering"])");
};

BOOST_FIXTURE_TEST_SUITE(progress, Watched)

BOOST_AUTO_TEST_CASE(the_latest_is_shown_and_becomes_the_next_attempts_checkpoint) {
  b.offer({1});
  pass(30ms);
  gw.report("progress", 1, R"("variables":{"row":1})");
  BOOST_TEST(gw.report("progress", 1, R"("variables":{"row":2})"));
  BOOST_TEST(contains(b.find(1), R"("running_ms":30,"progress":{"row":2})"));
  BOOST_TEST(contains(b.last_message, R"({"event":"progress","key":1,"variables":{"row":2}})"));
  pass(1min);
  BOOST_TEST(!gw.report("progress", 1, R"("variables":{"row":3})"));
  BOOST_TEST(gw.news() == "1 revoked:1");
  gw.report("release", 1);
  BOOST_TEST(contains(gw.last_message, R"("checkpoint":{"row":2})"));
}

BOOST_AUTO_TEST_CASE(a_retry_has_only_the_checkpoint_that_its_broker_gives_it) {
  b.offer({1});
  gw.report("progress", 1, R"("variables":{"row":1})");
  gw.report("fail", 1, R"("error":"no")");
  b.offer({1});
  BOOST_TEST(!contains(gw.last_message, "checkpoint"));
  gw.report("fail", 1, R"("error":"no")");
  b.offer({1}, R"("checkpoint":{"row":1})");
  BOOST_TEST(contains(gw.last_message, R"("checkpoint":{"row":1})"));
}

BOOST_AUTO_TEST_CASE(a_broker_that_comes_back_gets_what_it_missed) {
  b.offer({1});
  b.send("bye");
  gw.report("progress", 1, R"("variables":{"row":2})");
  Peer& back = broker(R"("features":["steering"])");
  back.offer({1}, R"("again":true,"checkpoint":{"row":1})");
  BOOST_TEST(contains(back.last_message, R"({"row":2})"));
}

BOOST_AUTO_TEST_CASE(a_failure_that_was_kept_comes_with_its_checkpoint) {
  b.offer({1});
  b.send("bye");
  gw.report("progress", 1, R"("variables":{"row":2})");
  gw.report("fail", 1, R"("error":"no")");
  Peer& back = broker(R"("features":["steering"])");
  back.offer({1}, R"("again":true)");
  BOOST_TEST(back.news() == "1:progress 1:failed");
}

BOOST_AUTO_TEST_CASE(a_released_broker_gets_neither_progress_nor_times) {
  Peer& released = broker();
  released.offer({1});
  gw.report("progress", 1, R"("variables":{})");
  gw.report("complete", 1);
  BOOST_TEST(released.news() == "1:completed");
  BOOST_TEST(contains(released.last_message, R"([{"event":"completed","key":1}])"));
}

BOOST_AUTO_TEST_CASE(it_is_a_small_map) {
  const auto send = [&](const std::string& fields) {
    return gw.send("progress", R"("jobs":[{"lease":1)" + fields + "}]");
  };
  BOOST_TEST(contains(send(""), "invalid: jobs[0]: variables"));
  BOOST_TEST(contains(send(fmt::format(R"(,"variables":{{"x":"{}"}})", std::string(4091, 'x'))), "4096 bytes"));
  const auto nested = [](std::size_t arrays) {
    return R"(,"variables":{"x":)" + std::string(arrays, '[') + std::string(arrays, ']') + '}';
  };
  BOOST_TEST(contains(send(nested(64)), "nested 64 deep at most"));
  BOOST_TEST(send(nested(63)) == R"({"stale":[1]})");
  BOOST_TEST(send(fmt::format(R"(,"variables":{{"x":"{}"}})", std::string(4000, 'x'))) == R"({"stale":[1]})");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(ended_jobs, Watched)

BOOST_AUTO_TEST_CASE(a_final_event_has_the_time_from_the_offer_and_that_of_the_last_attempt) {
  b.offer({1});
  pass(20ms);
  gw.report("release", 1);
  pass(5ms);
  gw.report("complete", 1);
  BOOST_TEST(contains(b.last_message, R"("waited_ms":20,"ran_ms":5)"));
  b.offer({2}, R"("job_type":"unserved")");
  pass(7ms);
  b.send("cancel", R"("keys":[2])");
  BOOST_TEST(contains(b.last_message, R"("waited_ms":7,"ran_ms":0)"));
  BOOST_TEST(contains(b.find(2), R"("event":"returned","reason":"cancelled")"));
}

BOOST_AUTO_TEST_CASE(the_latest_end_is_remembered_without_its_payload) {
  b.offer({1}, R"("variables":{"secret":1})");
  pass(5ms);
  gw.report("fail", 1, R"("error":"secret","code":"CARD","variables":{"secret":2})");
  BOOST_TEST(b.find(1) ==
             R"({"jobs":[],"recent":[{"broker":"b","key":1,"job_type":"pay","tenant":"<default>","attempt":1,)"
             R"("event":"failed","code":"CARD","gateway":"gw","ended_at":6,"waited_ms":0,"ran_ms":5}]})");
  b.offer({1});
  gw.report("complete", 1);
  BOOST_TEST(contains(b.find(1), "completed"));
  BOOST_TEST(!contains(b.find(1), "failed"));
  BOOST_TEST(b.send("find_job", R"("key":"1")") == R"({"jobs":[]})");
  BOOST_TEST(join("broker", "b", R"("namespace":"other","create":true)").find(1) == R"({"jobs":[]})");
}

BOOST_AUTO_TEST_CASE(a_long_code_is_cut_between_characters) {
  std::string code;
  while (code.size() < 300) code += "é";
  b.offer({1});
  gw.report("fail", 1, R"("error":"","code":")" + code + '"');
  BOOST_TEST(Variables::from_json(b.find(1))["recent"].items().at(0)["code"].as<std::string>() == code.substr(0, 254));
}

BOOST_AUTO_TEST_CASE(jobs_in_a_row_keep_their_own_names) {
  Peer& other = gateway("other");
  other.add("w1", 1, R"("tenants":["a"])");
  b.offer({1, 2});
  b.offer({3}, R"("tenant":"a")");
  gw.report("complete", 1);
  other.report("complete", 3);
  gw.report("complete", 2);
  BOOST_TEST(contains(b.find(3), R"("tenant":"a","attempt":1,"event":"completed","gateway":"other")"));
  BOOST_TEST(contains(b.find(2), R"("tenant":"<default>","attempt":1,"event":"completed","gateway":"gw")"));
}

BOOST_AUTO_TEST_CASE(the_oldest_are_forgotten) {
  core::EndedJobs log;
  for (std::uint64_t key = 1; key <= 60'000; ++key) {
    if (!log.can_add_to({1, 1, 1})) log.start_group({1, "partition-1", "charge-card"}, {{1, 1, 1}});
    log.add({key}, {key}, "");
  }
  core::EndedJobs::Latest found;
  log.find(1, {1}, found);
  BOOST_TEST(found.empty());
  log.find(1, {20'000}, found);
  BOOST_TEST(found["partition-1"].second.job_type == "charge-card");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(debug_topics, Watched)

BOOST_AUTO_TEST_CASE(they_tell_a_jobs_whole_life) {
  watch("events/");
  b.offer({1, 2, 3});
  gw.report("progress", 1, R"("variables":{"row":1})");
  gw.report("release", 1);
  b.send("cancel", R"("keys":[3])");
  pass(4ms);
  gw.report("fail", 2, R"("error":"no","code":"CARD")");
  b.send("bye");
  gw.report("complete", 1, R"("variables":{"paid":true})");
  BOOST_TEST(story("events/default/") ==
             "1:offered 1:pushed 2:offered 3:offered 1:progress 1:released 2:pushed 3:cancelled 2:failed 1:pushed "
             "1:withdrawn 1:completed");
  const auto& messages = copies["events/default/"];
  BOOST_TEST(contains(messages.at(4).to_json(),
                      R"({"seq":5,"sidecar":"rig","namespace":"default","events":[{"event":"failed","time":5,)"
                      R"("broker":"b","key":2,"job_type":"pay","tenant":"<default>","gateway":"gw","worker_id":"w1",)"
                      R"("attempt":1,"waited_ms":0,"ran_ms":4,"error":"no","code":"CARD"})"));
  BOOST_TEST(contains(messages.back().to_json(), R"("variables":{"paid":true})"));
}

BOOST_AUTO_TEST_CASE(nothing_is_written_without_a_subscriber) {
  for (const char* prefix : {"jobs/", "events/other/", "key/", "key/2/", "key/1/other/"}) watch(prefix);
  watch("");
  watch("", false);
  b.offer({1});
  BOOST_TEST(copies.empty());
  watch("");
  gw.report("complete", 1);
  BOOST_TEST(story("events/default/") == "1:completed");
}

BOOST_AUTO_TEST_CASE(a_key_has_a_topic_of_its_own) {
  watch("key/2/");
  watch("key/3/default/");
  b.offer({1, 2, 3, 22});
  gw.complete_all();
  BOOST_TEST(copies.size() == 2);
  BOOST_TEST(story("key/2/default/") == "2:offered 2:pushed 2:completed");
  BOOST_TEST(story("key/3/default/") == "3:offered 3:pushed 3:completed");
}

BOOST_AUTO_TEST_CASE(a_large_result_is_left_out_and_messages_stay_small) {
  watch("events/default/");
  std::vector<int> keys(1000);
  std::iota(keys.begin(), keys.end(), 1);
  b.offer(keys);
  gw.report("complete", 1, fmt::format(R"("variables":{{"x":"{}"}})", std::string(70'000, 'x')));
  BOOST_TEST(contains(copies["events/default/"].back().to_json(), R"("variables_bytes":700)"));
  for (const Variables& message : copies["events/default/"])
    BOOST_TEST(message.view().msgpack().size() < 17 * kibibyte);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
