// The event queue, the handler pool, and where the application's code runs.
#include <filesystem>
#include <latch>

#include "bus/runtime/gateway_engine.hpp"
#include "tests/bus/live_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

namespace {

bool becomes_readable(int fd, Millis timeout) {
  std::array entries{bus::readable(fd)};
  bus::poll_for(entries, timeout);
  return entries[0].revents != 0;
}

std::ptrdiff_t thread_count() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

/// Runs `action` when its last copy is destroyed.
std::shared_ptr<void> on_destruction(std::function<void()> action) {
  return {nullptr, [run = std::move(action)](void* /*nothing*/) { run(); }};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(client_runtime)

BOOST_AUTO_TEST_CASE(events_come_in_order_and_the_descriptor_is_readable_while_any_are_left) {
  bus::EventQueue<int> queue;
  std::vector<int> pushed{1, 2, 3, 4, 5};
  queue.push(pushed);
  const int fd = queue.descriptor();
  std::vector<int> polled;
  queue.poll(polled, 1);
  pushed = {6};
  queue.push(pushed);
  queue.poll(polled, 3);
  BOOST_TEST(polled == (std::vector{1, 2, 3, 4}));
  BOOST_TEST(becomes_readable(fd, 0ms));
  queue.poll(polled);
  BOOST_TEST(polled == (std::vector{1, 2, 3, 4, 5, 6}));
  BOOST_TEST(!becomes_readable(fd, 0ms));
  pushed = {7};
  queue.push(pushed);
  BOOST_TEST(becomes_readable(fd, 0ms));
}

BOOST_FIXTURE_TEST_CASE(a_gateway_works_by_polling_alone, LiveRig) {
  bus::GatewayEngine engine({});
  engine.start({});
  engine.add_worker({"polled"}, nullptr);
  engine.add_sidecar(bus::Endpoint::parse_remote(sidecar.endpoint()));
  for (int key = 0; key < 100; ++key) broker.offer({key, "polled"});
  for (int reported = 0; reported < 100;) {
    BOOST_REQUIRE(becomes_readable(engine.events().descriptor(), 30s));
    std::vector<bus::GatewayEvent> events;
    engine.events().poll(events, 8);
    for (const bus::GatewayEvent& event : events) {
      const auto* started = std::get_if<bus::TaskStarted>(&event);
      if (started != nullptr && engine.report(started->data->task, {codec::Op::complete})) ++reported;
    }
  }
  for (int key = 0; key < 100; ++key) BOOST_CHECK(outcomes.take().kind == Outcome::Kind::completed);
}

BOOST_FIXTURE_TEST_CASE(the_close_of_a_destructor_keeps_an_earlier_grace, LiveRig) {
  bus::GatewayEngine engine({});
  engine.start({});
  engine.add_worker({"polled"}, nullptr);
  engine.add_sidecar(bus::Endpoint::parse_remote(sidecar.endpoint()));
  broker.offer({1, "polled"});
  std::vector<bus::GatewayEvent> events;
  until([&] {
    engine.events().poll(events);
    return !events.empty() && std::holds_alternative<bus::TaskStarted>(events.back());
  });
  engine.close(1h);
  engine.close_where_open(0s);
  until([this] { return broker.streams("polled").empty(); });
  bus::JobData& job = *std::get<bus::TaskStarted>(events.back()).data;
  BOOST_REQUIRE(!engine.stop_token(job).stop_requested());
  engine.report(job.task, {codec::Op::complete});
  BOOST_CHECK(outcomes.take().kind == Outcome::Kind::completed);
}

BOOST_FIXTURE_TEST_CASE(large_outcomes_that_wait_for_their_callback_delay_offers, LiveRig) {
  std::latch may_return(1);
  GatewayStreamer stuck({.endpoint = sidecar.endpoint(), .on_outcome = [&](const Outcome&) { may_return.wait(); }});
  const Variables result = Variables().set_binary("v", std::string(3 * mebibyte, 'x'));
  gateway.add_worker({"large"}, jobs.sink());
  int key = 0;
  for (; key < 40 && stuck.try_offer({key, "large"}) == Admission::accepted; ++key) jobs.take().complete(result);
  const Admission of_urgent = stuck.try_offer({.key = "urgent", .job_type = "large", .priority = 1});
  may_return.count_down();
  BOOST_TEST(key < 40);
  BOOST_REQUIRE(of_urgent == Admission::accepted);
  jobs.take().complete();
  BOOST_CHECK(stuck.wait_until_idle(30s) && stuck.try_offer({key, "other"}) == Admission::accepted);
}

BOOST_FIXTURE_TEST_CASE(the_pool_shrinks_after_a_burst_under_a_light_load, LiveRig) {
  constexpr int burst = 64;
  std::latch all_running(burst);
  gateway.add_worker({"blocks", burst}, [&](Job job) {
    all_running.arrive_and_wait();
    job.complete();
  });
  gateway.add_worker({"quick"}, [](Job job) { job.complete(); });
  int key = 0;
  const auto run_quick_job = [&] {
    broker.offer({key++, "quick"});
    outcomes.take();
  };
  run_quick_job();
  const std::ptrdiff_t before = thread_count();
  for (int left = burst; left > 0; --left) broker.offer({key++, "blocks"});
  for (int left = burst; left > 0; --left) outcomes.take();
  BOOST_CHECK_NO_THROW(until([&] {
    run_quick_job();
    // A job can arrive while the last one's thread is still on its way back.
    return thread_count() <= before + 2;
  }));
}

BOOST_FIXTURE_TEST_CASE(a_handler_outlives_its_jobs_and_its_destructor_may_call_the_gateway, LiveRig) {
  Inbox<std::string> destroyed;
  const auto add_worker = [&](const std::string& type) {
    const auto guard = on_destruction([this, type, sink = destroyed.sink()] {
      gateway.set_capacity("other", 1);
      sink(type);
    });
    return gateway.add_worker({.job_type = type, .id = type},
                              [guard, sink = jobs.sink()](Job job) { sink(std::move(job)); });
  };
  gateway.add_worker({.job_type = "other", .id = "other"}, jobs.sink());
  add_worker("busy");
  broker.offer({1, "busy"});
  Job job = jobs.take();
  gateway.remove_worker("busy");

  gateway.remove_worker(add_worker("idle"));
  BOOST_TEST(destroyed.take() == "idle");
  BOOST_CHECK_THROW(add_worker("other"), std::invalid_argument);
  BOOST_TEST(destroyed.take() == "other");
  job.complete();
  BOOST_TEST(destroyed.take() == "busy");
}

BOOST_AUTO_TEST_SUITE_END()
