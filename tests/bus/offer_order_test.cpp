// Which offers a broker's client accepts and sends first, with priorities and concurrency keys.
#include <random>

#include "tests/bus/scripted_sidecar.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

struct OfferRig : ScriptedSidecar {
  explicit OfferRig(std::size_t max_pending_jobs = 1000) : ScriptedSidecar({}, {max_pending_jobs, mebibyte}) {}

  /// Returns whether it was accepted.
  bool offer(int key, std::int32_t priority = 0, const std::string& concurrency_key = "",
             const std::string& tenant = "a") {
    const Offer job{
        .key = key, .job_type = "t", .tenant = tenant, .priority = priority, .concurrency_key = concurrency_key};
    return session.offer(job, {}) == Admission::accepted;
  }

  void return_as_full(std::initializer_list<std::uint64_t> keys) {
    for (const std::uint64_t key : keys) emit({.kind = codec::EventKind::returned, .key = {key}, .reason = "full"});
  }
  void complete(std::uint64_t key) { emit({.kind = codec::EventKind::completed, .key = {key}}); }
};

BOOST_FIXTURE_TEST_SUITE(offer_order, OfferRig)

BOOST_AUTO_TEST_CASE(the_most_urgent_is_sent_first_from_any_queue_and_after_a_lost_session) {
  offer(1, INT32_MIN);
  offer(2);
  offer(3, 5, "", "b");
  offer(4, INT32_MAX);
  offer(5);
  offer(6, -1, "", "b");
  welcome();
  BOOST_TEST(answer() == "offer:4,3,2,5,6,1");
  cut();
  offer(7, 6);
  offer(8);
  welcome();
  BOOST_TEST(answer() == "offer:4+,7,3+,2+,5+,8,6+,1+");
}

BOOST_AUTO_TEST_CASE(equals_keep_their_order_whatever_their_concurrency_keys) {
  int key = 0;
  for (const char* concurrency_key : {"x", "x", "", "y", "x", "", "y"}) offer(++key, 0, concurrency_key);
  welcome();
  BOOST_TEST(answer() == "offer:1,2,3,4,5,6,7");
}

BOOST_AUTO_TEST_CASE(a_keys_jobs_keep_their_order_across_tenants) {
  for (int key = 1; key <= 4; ++key) offer(key, 0, "x", key % 2 == 0 ? "a" : "b");
  welcome();
  BOOST_TEST(answer() == "offer:1,2,3,4");
  cut();
  welcome();
  BOOST_TEST(answer() == "offer:1+,2+,3+,4+");
}

BOOST_AUTO_TEST_CASE(only_jobs_that_are_at_least_as_urgent_fill_the_limit) {
  OfferRig narrow(2);
  BOOST_CHECK(narrow.offer(1) && narrow.offer(2) && !narrow.offer(3) && !narrow.offer(3, -1));
  BOOST_CHECK(narrow.offer(4, 9) && narrow.offer(5, 5) && !narrow.offer(6, 5) && narrow.offer(7, 6));
  narrow.session.cancel(4);
  narrow.session.cancel(7);
  BOOST_CHECK(!narrow.offer(3) && narrow.offer(6, 5));
}

BOOST_AUTO_TEST_CASE(the_load_agrees_with_a_plain_sum) {
  constexpr bus::PendingLoad::Size limit{20, 1500};
  std::minstd_rand random(1);
  bus::PendingLoad load;
  std::vector<std::pair<std::int32_t, std::size_t>> jobs;
  for (int step = 0; step < 10'000; ++step) {
    const std::int32_t priority = static_cast<std::int32_t>(random() % (step % 2000 < 1000 ? 15 : 1)) - 7;
    bus::PendingLoad::Size sum;
    for (const auto& [other, size_bytes] : jobs) {
      if (other >= priority) sum = sum + bus::PendingLoad::Size{1, size_bytes};
    }
    BOOST_REQUIRE(load.has_room(priority, limit) == !sum.reaches(limit));
    if (!sum.reaches(limit)) load.add(priority, jobs.emplace_back(priority, random() % 150).second);
    if (random() % 3 != 0) continue;
    std::swap(jobs[random() % jobs.size()], jobs.back());
    load.remove(jobs.back().first, jobs.back().second);
    jobs.pop_back();
  }
}

BOOST_AUTO_TEST_CASE(an_urgent_job_passes_a_narrowed_window_once) {
  for (int key = 1; key <= 3; ++key) offer(key);
  welcome();
  answer();
  return_as_full({3});
  offer(4);
  offer(5, 1);
  BOOST_TEST(answer() == "offer:5");
  return_as_full({5});
  BOOST_TEST(answer() == "");
  complete(1);
  BOOST_TEST(answer() == "offer:5");
}

BOOST_AUTO_TEST_CASE(a_keys_backlog_keeps_no_other_job_out) {
  OfferRig narrow(3);
  int key = 0;
  const auto fill = [&](const std::string& concurrency_key) {
    int accepted = 0;
    while (narrow.offer(++key, 0, concurrency_key)) ++accepted;
    return accepted;
  };
  BOOST_TEST(fill("x") == 3);
  BOOST_TEST(narrow.offer(++key, 1, "x"));
  BOOST_TEST(fill("y") == 3);
  // Each of the three keys has a job that can run, and those count as any other.
  BOOST_TEST(fill("z") == 3);
  BOOST_TEST(fill("") == 0);
  BOOST_TEST(fill("new") == 0);
}

BOOST_AUTO_TEST_CASE(the_backlogs_of_all_keys_have_a_bound_together) {
  OfferRig narrow(10);
  int accepted = 0;
  for (int key = 0; key < 90; ++key) accepted += narrow.offer(key, 0, std::to_string(key / 10)) ? 1 : 0;
  BOOST_TEST(accepted == 9 + 40);
}

BOOST_AUTO_TEST_CASE(a_keys_backlog_narrows_no_others_window_and_is_soon_sent_again_in_order) {
  for (int key = 1; key <= 4; ++key) offer(key, 0, "x");
  welcome();
  answer();
  return_as_full({3, 2});
  offer(5, 0, "x");
  offer(6, 0, "y");
  offer(7, 0, "y");
  offer(8);
  BOOST_TEST(answer() == "offer:6,7,8");
  for (const char* expected : {"offer:2", "offer:3", "offer:5"}) {
    now = session.next_due();
    BOOST_TEST(answer() == expected);
  }
  BOOST_CHECK(now < Instant(1s));
}

BOOST_AUTO_TEST_CASE(the_first_jobs_of_keys_share_their_queues_window) {
  for (int key = 1; key <= 3; ++key) offer(key, 0, std::to_string(key));
  welcome();
  answer();
  return_as_full({3, 2});
  offer(4, 0, "4");
  BOOST_TEST(answer() == "");
  complete(1);
  BOOST_TEST(answer() == "offer:2");
}

BOOST_AUTO_TEST_CASE(the_sidecar_hears_when_a_job_that_it_gave_back_will_not_come_again) {
  for (int key = 1; key <= 3; ++key) offer(key, 0, "x");
  session.offer({.key = 4, .job_type = "t", .concurrency_key = "y"}, 17);
  welcome();
  answer();
  return_as_full({2});
  session.cancel(2);
  return_as_full({4});
  BOOST_TEST(answer() == "cancel:2,4");
}

BOOST_AUTO_TEST_CASE(whatever_happens_every_offer_is_sent_and_none_before_an_earlier_one_of_its_key) {
  std::minstd_rand random(2);
  bus::OfferTable table({50, mebibyte}, 1);
  Instant time;
  const auto pick = [&] { return table.oldest_first()[random() % table.size()]; };
  const auto send_all = [&] {
    while (bus::PendingOffer* next = table.next_to_send()) {
      BOOST_REQUIRE(std::ranges::none_of(table.oldest_first(), [&](const bus::PendingOffer* other) {
        return next->line != nullptr && other->line == next->line && other->state != bus::OfferState::sent &&
               other->goes_before(*next);
      }));
      table.on_sent(*next);
    }
  };
  for (int key = 0; key < 4000; ++key) {
    table.add({.key = key,
               .job_type = "t",
               .tenant = std::to_string(random() % 2),
               .priority = static_cast<std::int32_t>(random() % 3) - 1,
               .concurrency_key = std::string(random() % 6, 'k')},
              {}, false);
    if (bus::PendingOffer* offer = pick(); offer->state == bus::OfferState::sent)
      table.on_given_back(*offer, false, time);
    if (table.size() > 30) table.erase(*pick());
    table.widen_due_windows(time += Millis(random() % 100));
    if (random() % 2 == 0) send_all();
  }
  while (table.next_due() != never) table.widen_due_windows(table.next_due());
  send_all();
  BOOST_TEST(table.unsent_bytes() == 0U);
}

BOOST_AUTO_TEST_CASE(bad_fields_are_named) {
  const auto error_for = [this](const Offer& job) { return error_of([&] { session.offer(job, {}); }); };
  BOOST_TEST(contains(error_for({.key = 1, .job_type = "t", .concurrency_key = "a\n"}), "concurrency_key"));
  BOOST_TEST(contains(error_for({.key = 1, .job_type = "t", .concurrency_limit = 2}), "needs a concurrency_key"));
  BOOST_TEST(
      contains(error_for({.key = 1, .job_type = "t", .concurrency_key = "x", .concurrency_limit = 0}), "at least 1"));
  const Variables large = Variables().set("v", std::string(4096, 'x'));
  BOOST_TEST(contains(error_for({.key = 1, .job_type = "t", .checkpoint = large}), "checkpoint"));
  BOOST_TEST(session.pending_count() == 0U);
}

BOOST_AUTO_TEST_SUITE_END()
