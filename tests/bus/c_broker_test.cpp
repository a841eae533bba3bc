// The C API's broker through the shared library, against a C++ gateway.
#include "tests/bus/c_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

struct CBrokerRig : LiveRig {
  CBrokerRig() { gateway.add_worker({.job_type = "pay", .properties = {.all_tenants = true}}, jobs.sink()); }

  jobstream_broker_options options{};
};

BOOST_FIXTURE_TEST_SUITE(c_brokers, CBrokerRig)

BOOST_AUTO_TEST_CASE(an_offer_has_all_its_fields_and_so_has_its_outcome) {
  options.wants_progress = true;
  const CBroker c_broker(sidecar.endpoint(), options, "p1");
  jobstream_offer offer = c_offer(0);
  offer.key.text = to_c("order-1");
  offer.tenant = to_c("acme");
  offer.headers = offer.variables = offer.checkpoint = to_c(n_is_7);
  offer.priority = 5;
  BOOST_TEST(c_broker.offer(offer) == JOBSTREAM_ACCEPTED);
  BOOST_TEST(c_broker.offer(offer) == JOBSTREAM_DUPLICATE);

  Job job = jobs.take();
  BOOST_TEST((job.key() == "order-1" && job.tenant() == "acme" && job.broker() == "p1" && job.priority() == 5));
  for (const Value map : {job.headers(), job.variables(), job.checkpoint()}) BOOST_TEST(map.msgpack() == n_is_7);
  job.progress(Variables().set("at", 2));
  job.fail({.error = "no funds", .code = "declined", .retry_after = 3s, .variables = Variables().set("owed", 1)});
  BOOST_TEST(json_in(c_broker.await(JOBSTREAM_PROGRESS).variables) == R"({"at":2})");
  const jobstream_broker_event failed = c_broker.await(JOBSTREAM_FAILED);
  BOOST_TEST(from_c(failed.key.text) + from_c(failed.code) + from_c(failed.message) == "order-1declinedno funds");
  BOOST_TEST(json_in(failed.variables) + json_in(failed.checkpoint) == R"({"owed":1}{"at":2})");
  BOOST_TEST((failed.retry_after_ms == 3000 && failed.waited_ms >= 0 && failed.ran_ms >= 0));
}

BOOST_AUTO_TEST_CASE(a_result_is_stored_once_it_is_confirmed) {
  options.confirms = true;
  const CBroker c_broker(sidecar.endpoint(), options);
  jobstream_offer offer = c_offer(UINT64_MAX);
  offer.run = 9;
  c_broker.offer(offer);
  Job job = jobs.take();
  std::future<Fate> fate = job.fate();
  job.complete();
  const jobstream_broker_event completed = c_broker.await(JOBSTREAM_COMPLETED);
  BOOST_TEST((completed.key.number == UINT64_MAX && completed.run == 9 && completed.retry_after_ms == -1));
  BOOST_CHECK(fate.wait_for(0s) == std::future_status::timeout);
  must(jobstream_broker_confirm(c_broker.handle, &completed.key, completed.run));
  BOOST_CHECK(fate.get() == Fate::stored);
}

BOOST_AUTO_TEST_CASE(a_list_of_offers_stops_at_a_bad_one_and_goes_past_a_busy_one) {
  options.max_pending_jobs = 1;
  const CBroker c_broker(sidecar.endpoint(), options);
  const std::array offers{c_offer(1), c_offer(2), c_offer(3, "unserved"), c_offer(4, " "), c_offer(5, "other")};
  std::array<std::uint8_t, 5> admissions{9, 9, 9, 9, 9};
  const std::string status = status_of(jobstream_broker_offer(c_broker.handle, offers.data(), 5, admissions.data()));
  BOOST_TEST(status.starts_with("invalid at 3: job_type"));
  BOOST_CHECK(
      (admissions == std::array<std::uint8_t, 5>{JOBSTREAM_ACCEPTED, JOBSTREAM_BUSY, JOBSTREAM_ACCEPTED, 9, 9}));
  jobs.take().complete();
  c_broker.await(JOBSTREAM_COMPLETED);
  BOOST_TEST(c_broker.offer(offers[1]) == JOBSTREAM_ACCEPTED);

  must(jobstream_broker_cancel(c_broker.handle, &offers[2].key));
  BOOST_TEST(from_c(c_broker.await(JOBSTREAM_RETURNED).code) == "cancelled");
  jobs.take().complete();
}

BOOST_AUTO_TEST_CASE(a_deposed_broker_ends_after_its_last_outcome) {
  options.term = 1;
  const CBroker old_leader(sidecar.endpoint(), options, "p1");
  old_leader.offer(c_offer(1));
  Job job = jobs.take();
  options.term = 2;
  const CBroker new_leader(sidecar.endpoint(), options, "p1");
  jobstream_offer offer = c_offer(1);
  offer.again = true;
  new_leader.offer(offer);

  BOOST_TEST(old_leader.await(JOBSTREAM_ABANDONED).key.number == 1U);
  BOOST_TEST(from_c(old_leader.await(JOBSTREAM_ENDED).code) == "deposed");
  std::uint8_t admission = 0;
  BOOST_TEST(status_of(jobstream_broker_offer(old_leader.handle, &offer, 1, &admission)).starts_with("deposed"));
  job.complete();
  BOOST_TEST(new_leader.await(JOBSTREAM_COMPLETED).key.number == 1U);
}

BOOST_AUTO_TEST_CASE(a_control_that_was_heard_can_be_given_to_the_next_broker) {
  options.wants_controls = true;
  const CBroker first(sidecar.endpoint(), options);
  must(jobstream_broker_limit(first.handle, to_c("pay"), 2.5));
  const std::string control = from_c(first.await(JOBSTREAM_CONTROL).variables);
  BOOST_TEST(Value(control)["per_second"].as<double>() == 2.5);
  must(jobstream_broker_pause(first.handle, to_c("pay"), 60'000));
  BOOST_CHECK(Value(from_c(first.await(JOBSTREAM_CONTROL).variables)).find("until"));
  must(jobstream_broker_resume(first.handle, to_c("pay")));
  BOOST_TEST(Value(from_c(first.await(JOBSTREAM_CONTROL).variables))["lifted"].as<bool>());

  const LiveSidecar elsewhere;
  const CBroker listener(elsewhere.endpoint(), options);
  const jobstream_bytes stored = to_c(control);
  options.controls = &stored;
  options.control_count = 1;
  const CBroker next(elsewhere.endpoint(), options);
  BOOST_TEST(from_c(listener.await(JOBSTREAM_CONTROL).variables) == control);
}

BOOST_AUTO_TEST_CASE(a_job_can_be_offered_to_a_listed_stream) {
  const CBroker c_broker(sidecar.endpoint());
  until([this] { return !broker.streams("pay").empty(); });
  jobstream_bytes streams{};
  must(jobstream_broker_streams(c_broker.handle, to_c("pay"), {}, 30'000, &streams));
  const std::string listed = from_c(streams);
  jobstream_free(streams.data);
  jobstream_offer offer = c_offer(1);
  offer.stream = Value(listed).items().at(0)["stream"].as<std::uint64_t>() + 1;
  c_broker.offer(offer);
  BOOST_TEST(from_c(c_broker.await(JOBSTREAM_RETURNED).code) == "yielded");
}

BOOST_AUTO_TEST_CASE(the_brokers_of_a_group_outlive_it_and_each_other) {
  must(jobstream_group_new(&options.group));
  const CBroker staying(sidecar.endpoint(), options);
  auto going = std::make_unique<CBroker>(sidecar.endpoint(), options);
  jobstream_group_free(options.group);
  for (std::uint64_t key = 0; key < 1000; ++key) going->offer(c_offer(key, "unserved"));
  staying.offer(c_offer(7));
  Job job = jobs.take();
  going.reset();
  job.complete();
  BOOST_TEST(staying.await(JOBSTREAM_COMPLETED).key.number == 7U);
  must(jobstream_broker_close(staying.handle));
  BOOST_TEST(staying.await(JOBSTREAM_ENDED).code.size == 0U);
}

BOOST_AUTO_TEST_SUITE_END()
