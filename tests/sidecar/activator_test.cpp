// What keeps the memory of `activate` bounded.
#include "sidecar/activator/job_file.hpp"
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
                   key};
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

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
