// The C API's gateway through the shared library, against a C++ broker.
#include "tests/bus/c_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

struct CGatewayRig : LiveRig {
  std::uint64_t start_job(const Key& key) {
    broker.offer({key, "pay"});
    return c_gateway.await(JOBSTREAM_JOB).job;
  }

  CGateway c_gateway;
};

BOOST_FIXTURE_TEST_SUITE(c_gateways, CGatewayRig)

BOOST_AUTO_TEST_CASE(a_job_comes_with_all_its_fields_and_its_result_goes_back) {
  const std::array tenants{to_c("acme")};
  const std::array fetched{to_c("n")};
  jobstream_worker worker = c_worker();
  worker.user_data = UINT64_MAX;
  worker.tenants = tenants.data();
  worker.fetch_variables = fetched.data();
  worker.tenant_count = worker.fetch_variable_count = 1;
  c_gateway.serve(sidecar.endpoint(), worker);
  BOOST_TEST(from_c(c_gateway.await(JOBSTREAM_CONNECTED).endpoint) == sidecar.endpoint());
  const std::string key("a\0b", 3);
  broker.offer({.key = key,
                .job_type = "pay",
                .tenant = "acme",
                .headers = Variables().set("h", 1),
                .variables = Variables().set("n", 7).set("unfetched", 8),
                .priority = -3,
                .checkpoint = Variables().set("at", 2)});

  const jobstream_gateway_event job = c_gateway.await(JOBSTREAM_JOB);
  BOOST_TEST(from_c(job.key.text) == key);
  BOOST_TEST(from_c(job.job_type) + ' ' + from_c(job.tenant) == "pay acme");
  BOOST_TEST(json_in(job.headers) + json_in(job.variables) + json_in(job.checkpoint) == R"({"h":1}{"n":7}{"at":2})");
  BOOST_TEST((job.user_data == UINT64_MAX && job.attempt == 1 && job.priority == -3 && job.broker.size > 0));
  std::size_t limit_bytes = 0;
  must(jobstream_gateway_max_result_bytes(c_gateway.handle, job.job, &limit_bytes));
  BOOST_TEST(limit_bytes == core::Limits().max_job_bytes);
  jobstream_report report = c_report(job.job);
  report.variables = job.variables;
  c_gateway.report(report);
  BOOST_TEST(outcomes.take().variables.to_json() == R"({"n":7})");
}

BOOST_AUTO_TEST_CASE(zero_means_the_default_and_flags_say_the_rest) {
  c_gateway.serve(sidecar.endpoint(), c_worker("plain"));
  jobstream_worker worker = c_worker("special");
  worker.paused = worker.reclaim_is_fixed = worker.all_tenants = true;
  worker.lease_ms = 1234;
  worker.worker_name = to_c("mine");
  c_gateway.serve(sidecar.endpoint(), worker);
  until([this] { return !broker.streams("special").empty(); });

  const GatewayStream plain = broker.streams("plain").at(0);
  BOOST_TEST((plain.properties().lease == Properties().lease && plain.properties().reclaim == Properties().reclaim));
  BOOST_TEST(plain.workers().at(0).capacity == Worker().capacity);
  const GatewayStream special = broker.streams("special").at(0);
  const Properties& properties = special.properties();
  BOOST_TEST((properties.lease == 1234ms && properties.reclaim == 0ms && properties.all_tenants));
  BOOST_TEST((properties.worker_name == "mine" && special.workers().at(0).capacity == 0));

  must(jobstream_gateway_set_capacity(c_gateway.handle, worker.id, 5));
  until([this] { return broker.streams("special").at(0).workers().at(0).capacity == 5; });
  must(jobstream_gateway_remove_worker(c_gateway.handle, worker.id));
  until([this] { return broker.streams("special").empty(); });
}

BOOST_AUTO_TEST_CASE(a_failure_has_its_fields_and_its_progress) {
  c_gateway.serve(sidecar.endpoint(), c_worker());
  jobstream_report report = c_report(start_job(1), JOBSTREAM_FAIL);
  must(jobstream_gateway_progress(c_gateway.handle, report.job, to_c(n_is_7)));
  report.error = to_c("bad \xff");
  report.code = to_c("declined");
  report.has_retry_after = true;
  c_gateway.report(report);
  const Outcome outcome = outcomes.take();
  BOOST_TEST(outcome.error + ", " + outcome.code + outcome.checkpoint.to_json() == "bad \uFFFD, declined{\"n\":7}");
  BOOST_CHECK(outcome.retry_after == 0ms);
}

BOOST_AUTO_TEST_CASE(only_a_forfeit_costs_an_attempt) {
  c_gateway.serve(sidecar.endpoint(), c_worker());
  std::uint64_t job = start_job(1);
  for (std::uint32_t lost = 0; lost < core::Limits().max_attempts; ++lost) {
    c_gateway.report(c_report(lost == 0 ? job : c_gateway.await(JOBSTREAM_JOB).job, JOBSTREAM_RELEASE));
    c_gateway.report(c_report(c_gateway.await(JOBSTREAM_JOB).job, JOBSTREAM_FORFEIT));
  }
  BOOST_TEST(outcomes.take().reason == "attempts_exhausted");
}

BOOST_AUTO_TEST_CASE(a_lease_can_be_moved_and_its_end_revokes_the_job) {
  c_gateway.serve(sidecar.endpoint(), c_worker());
  jobstream_report report = c_report(start_job(1));
  must(jobstream_gateway_extend(c_gateway.handle, report.job, 1));
  BOOST_TEST(c_gateway.await(JOBSTREAM_REVOKED).job == report.job);
  report.wants_fate = true;
  c_gateway.report(report);
  BOOST_TEST(c_gateway.await(JOBSTREAM_SUPERSEDED).job == report.job);
}

BOOST_AUTO_TEST_CASE(a_bad_report_stops_its_list_there_and_can_be_made_again) {
  c_gateway.serve(sidecar.endpoint(), c_worker());
  const std::string too_deep = "\x81\xa1n" + std::string(200, '\x91') + '\x01';
  const std::array<std::string_view, 5> bad_results{"\x07", "\x81\x01\x02", "\x81\xa1n", "\x80\x80", too_deep};
  std::uint64_t key = 0;
  for (const std::string_view bad : bad_results) {
    std::array reports{c_report(start_job(key + 1)), c_report(start_job(key + 2)), c_report(start_job(key + 3))};
    reports[1].variables = to_c(bad);
    BOOST_TEST(status_of(jobstream_gateway_report(c_gateway.handle, reports.data(), 3)).starts_with("invalid at 1: "));
    BOOST_TEST(outcomes.take().key.number() == ++key);
    reports[1].variables = {};
    must(jobstream_gateway_report(c_gateway.handle, reports.data(), 3));
    for (int rest = 0; rest < 2; ++rest) BOOST_TEST(outcomes.take().key.number() == ++key);
  }
}

BOOST_AUTO_TEST_CASE(a_close_ends_after_the_last_job_and_revokes_it_after_the_grace) {
  c_gateway.serve(sidecar.endpoint(), c_worker());
  const std::uint64_t finishing = start_job(1);
  const std::uint64_t stuck = start_job(2);
  must(jobstream_gateway_close(c_gateway.handle, UINT64_MAX));
  c_gateway.report(c_report(finishing));
  BOOST_CHECK(outcomes.take().kind == Outcome::Kind::completed);
  must(jobstream_gateway_close(c_gateway.handle, 0));
  BOOST_TEST(c_gateway.await(JOBSTREAM_REVOKED).job == stuck);
  BOOST_TEST(c_gateway.await(JOBSTREAM_ENDED).code.size == 0U);
  BOOST_TEST(status_of(jobstream_gateway_add_sidecar(c_gateway.handle, to_c("127.0.0.1:1"))).starts_with("closed"));
}

BOOST_AUTO_TEST_CASE(a_gateway_that_is_refused_ends_with_the_cause) {
  auto connection = jobstream_connection();
  connection.struct_size = sizeof connection;
  connection.session_timeout_ms = 1;
  const CGateway refused(&connection);
  refused.serve(sidecar.endpoint(), c_worker());
  refused.await(JOBSTREAM_REJECTED);
  const jobstream_gateway_event ended = refused.await(JOBSTREAM_ENDED);
  BOOST_TEST(from_c(ended.code) == "invalid");
  BOOST_TEST(from_c(ended.message).find("session_timeout_ms") != std::string::npos);
  must(jobstream_gateway_close(refused.handle, 0));
  BOOST_TEST(refused.await(JOBSTREAM_ENDED).code.size == 0U);
}

BOOST_AUTO_TEST_CASE(structs_of_a_later_header_work_unless_they_set_a_new_field) {
  struct {
    jobstream_worker known = c_worker();
    std::uint64_t added = 1;
  } worker;
  worker.known.struct_size = sizeof worker;
  BOOST_TEST(status_of(jobstream_gateway_add_worker(c_gateway.handle, &worker.known)).ends_with("does not have"));
  worker.added = 0;
  c_gateway.serve(sidecar.endpoint(), worker.known);
  c_gateway.await(JOBSTREAM_CONNECTED);
  for (int key = 1; key <= 2; ++key) broker.offer({key, "pay"});

  struct LaterEvent {
    jobstream_gateway_event known{};
    std::uint64_t added = 1;
  };
  struct LaterReport {
    jobstream_report known;
    std::uint64_t added = 0;
  };
  std::vector<LaterReport> reports;
  until([&] {
    std::array<LaterEvent, 2> events;
    std::size_t count = 0;
    must(jobstream_gateway_poll(c_gateway.handle, &events[0].known, sizeof(LaterEvent), events.size(), &count));
    for (const LaterEvent& event : std::span(events).first(count)) {
      BOOST_TEST(event.added == 0U);
      reports.push_back({c_report(event.known.job)});
      reports.back().known.struct_size = sizeof(LaterReport);
    }
    return reports.size() == 2;
  });
  must(jobstream_gateway_report(c_gateway.handle, &reports[0].known, 2));
  for (int key = 1; key <= 2; ++key) BOOST_CHECK(outcomes.take().key == key);
}

BOOST_AUTO_TEST_CASE(bad_arguments_are_errors_that_name_them) {
  jobstream_gateway* handle = c_gateway.handle;
  jobstream_worker worker = c_worker();
  worker.struct_size = 0;
  BOOST_TEST(status_of(jobstream_gateway_add_worker(handle, &worker)) ==
             "invalid at 0: struct_size must be the size of its struct, not 0");
  worker = c_worker("");
  BOOST_TEST(status_of(jobstream_gateway_add_worker(handle, &worker)) == "invalid at 0: a worker needs an id");
  BOOST_TEST(status_of(jobstream_gateway_close(nullptr, 0)) == "invalid at 0: gateway must not be null");
  const jobstream_report report = c_report(1, 99);
  for (jobstream_error* error :
       {jobstream_gateway_add_worker(handle, nullptr), jobstream_gateway_add_sidecar(handle, {nullptr, 3}),
        jobstream_gateway_discover(handle, to_c("no port")), jobstream_gateway_set_result_memory(handle, 0),
        jobstream_gateway_set_capacity(handle, to_c("no one"), 1), jobstream_gateway_extend(handle, 1, UINT64_MAX),
        jobstream_gateway_progress(handle, 1, to_c("\x01")), jobstream_gateway_report(handle, &report, 1),
        jobstream_gateway_remove_sidecar(handle, {}, 0), jobstream_gateway_new(nullptr, nullptr)})
    BOOST_TEST(status_of(error).starts_with("invalid at 0: "));
}

BOOST_AUTO_TEST_SUITE_END()
