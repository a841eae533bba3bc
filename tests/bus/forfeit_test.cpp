#include "tests/bus/live_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

BOOST_AUTO_TEST_SUITE(forfeits)

BOOST_AUTO_TEST_CASE(each_costs_an_attempt_and_keeps_the_last_progress) {
  LiveRig rig({.max_attempts = 3});
  rig.gateway.add_worker({.job_type = "pay", .capacity = 1, .auto_extend = true}, rig.jobs.sink());
  rig.broker.offer({1, "pay"});
  for (std::uint32_t attempt = 1; attempt <= 3; ++attempt) {
    Job job = rig.jobs.take();
    BOOST_TEST(job.attempt() == attempt);
    BOOST_TEST(job.checkpoint().get_or("attempt", 0U) == attempt - 1);
    job.progress(Variables().set("attempt", 0));
    job.progress(Variables().set("attempt", attempt));
    std::future<Fate> fate = job.fate();
    BOOST_TEST(job.forfeit());
    BOOST_TEST(!job.complete());
    BOOST_CHECK(fate.get() == Fate::superseded);
  }
  BOOST_TEST(rig.outcomes.take().reason == "attempts_exhausted");
}

BOOST_AUTO_TEST_CASE(a_close_waits_until_it_has_counted) {
  LiveRig rig({.max_attempts = 1});
  rig.gateway.add_worker({"pay"}, rig.jobs.sink());
  rig.broker.offer({1, "pay"});
  Job job = rig.jobs.take();
  rig.gateway.close();
  job.forfeit();
  rig.gateway.wait();
  BOOST_TEST(rig.outcomes.take().reason == "attempts_exhausted");
}

BOOST_AUTO_TEST_CASE(a_revoked_job_frees_its_slot) {
  LiveRig rig;
  rig.gateway.add_worker({"pay", 1}, rig.jobs.sink());
  rig.broker.offer({1, "pay"});
  rig.broker.offer({2, "pay"});
  Job job = rig.jobs.take();
  rig.broker.cancel(1);
  until([&] { return job.stop_token().stop_requested(); });
  job.forfeit();
  BOOST_CHECK(rig.jobs.take().key() == 2);
}

BOOST_AUTO_TEST_SUITE_END()
