// What keeps the memory of `activate` bounded.
#include "sidecar/activator/job_file.hpp"
#include "sidecar/activator/lanes.hpp"
#include "sidecar/activator/outcome_spool.hpp"
#include "sidecar/activator/seen_keys.hpp"
#include "tests/check.hpp"

namespace jobstream::test {
namespace {

std::string job_with_key(const std::string& json) { return R"({"job_type":"t","key":)" + json + "}\n"; }

}  // namespace

BOOST_AUTO_TEST_SUITE(activator_memory)

BOOST_AUTO_TEST_CASE(old_keys_are_forgotten_unless_they_count_up) {
  activator::RecentKeys keys;
  BOOST_CHECK(!keys.add("text", 1));
  const std::size_t last = 2 * activator::RecentKeys::window;
  for (std::size_t number = 1; number <= last; ++number) BOOST_REQUIRE(!keys.add(number, number + 1));
  BOOST_CHECK(keys.add(last, 0) == last + 1);
  BOOST_CHECK(keys.add(1, 0) == 0U);
  BOOST_CHECK(!keys.add("text", 0));
}

BOOST_AUTO_TEST_CASE(the_check_of_a_file_finds_every_repeated_key_and_no_other) {
  const auto check = [](const std::string& bytes) {
    activator::check_job_file([&] { return codec::TextReader(std::string_view(bytes)); });
  };
  const std::string start = job_with_key("1") + job_with_key("3") + job_with_key(R"("a")") + job_with_key("2");
  BOOST_CHECK_NO_THROW(check(start + job_with_key(std::to_string(activator::KeyFingerprints::of("a")))));
  for (const auto& each : {std::pair("1", 1), {"3", 2}, {R"("a")", 3}, {"2", 4}}) {
    BOOST_TEST(error_of([&] { check(start + job_with_key(each.first)); }) ==
               "line 5: the key " + std::string(each.first) + " is repeated; the job on line " +
                   std::to_string(each.second) + " has it too");
  }
}

BOOST_AUTO_TEST_CASE(outcomes_come_back_from_the_spool_whole_and_in_order) {
  activator::OutcomeSpool spool(5000);
  const auto outcome_for = [](std::uint32_t key) {
    const std::string text(key % 2 == 0 ? 2000 + key : 1, 'x');
    return Outcome{Outcome::Kind::failed,
                   key,
                   Variables().set("v", text),
                   text + "error",
                   "code",
                   std::chrono::seconds(key),
                   "",
                   key,
                   std::chrono::seconds(key + 1),
                   std::chrono::seconds(key + 2)};
  };
  std::uint32_t pushed = 0;
  for (std::uint32_t taken = 0; taken < 40; ++taken) {
    // The file is read to its end once, and started again.
    while (taken % 20 == 0 && pushed < taken + 20) spool.push(outcome_for(pushed++));
    const Outcome outcome = spool.take().value_or(Outcome());
    BOOST_TEST(outcome.to_json() == outcome_for(taken).to_json());
    BOOST_TEST(outcome.run == taken);
  }
  spool.wait_for_room();
  spool.close();
  BOOST_CHECK(!spool.take());
}

BOOST_AUTO_TEST_CASE(queues_that_share_a_file_keep_their_records_apart_and_use_its_space_again) {
  activator::PageStore store;
  std::array queues{activator::PageQueue(store), activator::PageQueue(store)};
  const auto record = [](std::size_t number) { return std::string(number * 997 % 40'000, static_cast<char>(number)); };
  constexpr std::size_t waiting = 20;
  for (std::size_t number = 0; number < 400 + waiting; ++number) {
    if (number < 400) queues[number % 2].push(record(number));
    if (number >= waiting) BOOST_REQUIRE(queues[number % 2].pop() == record(number - waiting));
    BOOST_REQUIRE(store.file_bytes() <= waiting * 40'000);
  }
  BOOST_CHECK(queues[0].empty() && queues[1].empty() && store.file_bytes() == 0);
}

BOOST_AUTO_TEST_CASE(a_deferred_job_comes_back_whole_when_one_of_its_lane_ends) {
  activator::Lanes lanes({.share = {1, mebibyte}});
  const auto first = lanes.add({.key = 1, .job_type = "t", .priority = -2, .concurrency_key = "k"});
  const auto other = lanes.add({.key = 2, .job_type = "t", .priority = -1, .concurrency_key = "k"});
  BOOST_CHECK(!lanes.add({.key = "3",
                          .job_type = "t",
                          .tenant = "acme",
                          .headers = Variables().set("h", 1),
                          .variables = Variables().set("v", 2),
                          .again = true,
                          .priority = -2,
                          .concurrency_key = "k",
                          .concurrency_limit = 7}));
  if (!first || !other) throw std::logic_error("the first job of a lane was deferred");
  BOOST_CHECK(lanes.leave(*other).empty());
  const Offer job = lanes.leave(*first).at(0).offer;
  BOOST_CHECK(job.key == Key("3") && job.job_type == "t" && job.tenant == "acme" && job.again);
  BOOST_TEST(job.headers.to_json() + job.variables.to_json() == R"({"h":1}{"v":2})");
  BOOST_CHECK(job.priority == -2 && job.concurrency_key == "k" && job.concurrency_limit == 7);
}

BOOST_AUTO_TEST_CASE(backlogs_leave_memory_for_other_lanes_until_there_are_too_many) {
  activator::Lanes lanes({.reduced_share = {1, mebibyte}, .memory_bytes = mebibyte});
  std::deque<activator::Lanes::Place> places;
  const auto add = [&](std::int32_t priority) {
    if (const auto place = lanes.add({.key = 1, .job_type = "t", .priority = priority})) places.push_back(*place);
  };
  for (int count = 0; count < 10'000; ++count) add(count % 2);
  const std::size_t bulk_places = places.size();
  BOOST_CHECK(bulk_places < 10'000 && !lanes.is_full());
  std::size_t urgent_jobs = 0;
  while (!lanes.is_full()) add(static_cast<std::int32_t>(2 + urgent_jobs++));
  BOOST_TEST(places.size() == bulk_places + urgent_jobs);

  std::size_t ended = 0;
  for (; !places.empty(); places.pop_front(), ++ended) {
    for (const auto& next : lanes.leave(places.front())) places.push_back(next.place);
  }
  BOOST_CHECK(ended == 10'000 + urgent_jobs && !lanes.is_full());
}

BOOST_AUTO_TEST_CASE(lanes_are_full_when_their_file_is) {
  activator::Lanes lanes({.share = {1, mebibyte}, .file_bytes = mebibyte});
  const Offer job{.key = 1, .job_type = "t", .variables = Variables().set("v", std::string(100 * kibibyte, 'x'))};
  for (int count = 0; count < 12; ++count) {
    BOOST_REQUIRE(!lanes.is_full());
    lanes.add(job);
  }
  BOOST_CHECK(lanes.is_full());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
