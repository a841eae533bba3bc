// Which of a client's threads does what, and that none is held up by another's work.
#include <filesystem>
#include <fstream>
#include <latch>
#include <set>

#include "bus/runtime/io_loop.hpp"
#include "tests/bus/live_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

namespace {

std::size_t libzmq_io_thread_count() {
  std::size_t count = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(thread.path() / "comm") >> name;
    if (name.starts_with("ZMQbg/IO")) ++count;
  }
  return count;
}

void run_one_by_one(LiveRig& rig, const std::string& job_type, int count) {
  for (int key = 0; key < count; ++key) {
    rig.broker.offer({key, job_type});
    BOOST_REQUIRE(rig.outcomes.take().kind == Outcome::Kind::completed);
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(client_threads)

BOOST_AUTO_TEST_CASE(news_goes_to_the_owner_while_no_guest_waits_and_the_alarm_only_to_the_owner) {
  using enum bus::Poller::Waiter;
  bus::Poller poller;
  const bus::Wakeup socket;
  poller.watch(socket.fd());
  std::vector<int> ready;
  socket.signal();
  poller.wait(owner, ready);
  BOOST_TEST(ready == std::vector{socket.fd()});
  socket.clear();

  const Instant now = std::chrono::steady_clock::now();
  poller.set_alarm(now + 1h, now);
  poller.set_alarm(now + 5ms, now);
  poller.wait(owner, ready);
  BOOST_CHECK(ready.size() == 1 && std::chrono::steady_clock::now() >= now + 5ms);
  poller.wake(guest);
  poller.wait(guest, ready);
  BOOST_CHECK(ready.size() == 1 && ready[0] != socket.fd());
}

BOOST_FIXTURE_TEST_CASE(a_handler_that_blocks_the_guest_holds_up_no_job_and_no_revocation, LiveRig) {
  Inbox<bool> started;
  gateway.add_worker({"quick"}, [](Job job) { job.complete(); });
  gateway.add_worker({"blocks"}, [&](Job job) {
    started.sink()(true);
    until([&] { return job.stop_token().stop_requested(); });
    job.complete();
    started.sink()(false);
  });
  run_one_by_one(*this, "quick", 20);
  broker.offer({"long", "blocks"});
  BOOST_TEST(started.take());
  run_one_by_one(*this, "quick", 20);
  broker.cancel("long");
  BOOST_TEST(!started.take());
}

BOOST_FIXTURE_TEST_CASE(outcomes_stay_on_one_thread_whichever_has_read_them, LiveRig) {
  std::set<std::thread::id> threads;
  GatewayStreamer streamer({.endpoint = sidecar.endpoint(), .on_outcome = [&](const Outcome& outcome) {
                              threads.insert(std::this_thread::get_id());
                              // The next ones then find this thread busy.
                              if (outcome.key.number() % 100 == 0) std::this_thread::sleep_for(2ms);
                            }});
  gateway.add_worker({"quick"}, [](Job job) { job.complete(); });
  for (int key = 0; key < 1000; ++key) streamer.offer({key, "quick"});
  BOOST_REQUIRE(streamer.wait_until_idle(30s));
  BOOST_TEST(threads.size() == 1U);
}

BOOST_FIXTURE_TEST_CASE(an_offer_from_a_callback_leaves_though_the_callback_blocks_before_the_next, LiveRig) {
  std::latch may_begin(1);
  std::latch may_return(1);
  std::optional<GatewayStreamer> streamer;
  const auto on_outcome = [&](const Outcome& outcome) {
    if (outcome.key == 0) may_begin.wait();
    if (outcome.key != 1) return;
    streamer->offer({"retry", "pay"});
    may_return.wait();
  };
  // Without the library's timer, only a heartbeat would send it.
  LiveRig rig({.heartbeat_interval = 2min, .heartbeat_timeout = 5min});
  rig.gateway.add_worker({"pay"}, rig.jobs.sink());
  streamer.emplace(GatewayStreamer::Options{.endpoint = rig.sidecar.endpoint(), .on_outcome = on_outcome});
  for (int key = 0; key < 3; ++key) {
    streamer->offer({key, "pay"});
    rig.jobs.take().complete();
    // This reply comes after the job's outcome.
    until([&] { return streamer->streams("pay").at(0).workers().at(0).active == 0; });
  }
  may_begin.count_down();
  BOOST_CHECK_NO_THROW(rig.jobs.take().complete());
  may_return.count_down();
  streamer.reset();
}

BOOST_AUTO_TEST_CASE(an_io_thread_with_endless_work_leaves_the_application_its_share_of_the_lock) {
  bus::IoLoop loop({}, codec::Role::broker);
  std::size_t turns = 0;
  loop.start([&](Instant now) {
    ++turns;
    while (std::chrono::steady_clock::now() < now + 2 * bus::IoLoop::soon) continue;
    return now;
  });
  // Each sleep lets the I/O thread have the lock. Without a fair share, each would then cost hundreds of turns.
  constexpr std::size_t rounds = 50;
  std::size_t turns_waited = 0;
  for (std::size_t round = 0; round < rounds; ++round) {
    auto lock = loop.lock();
    const std::size_t turns_before = turns;
    lock.unlock();
    std::this_thread::sleep_for(3 * bus::IoLoop::soon);
    lock = loop.lock();
    turns_waited += turns - turns_before;
  }
  BOOST_TEST(turns_waited < 10 * rounds);
  loop.stop();
}

BOOST_AUTO_TEST_CASE(the_clients_of_a_process_share_libzmqs_threads) {
  const std::size_t cores = std::thread::hardware_concurrency();
  const std::size_t before = libzmq_io_thread_count();
  {
    const std::list<Gateway> gateways(cores + 10);
    until([&] { return libzmq_io_thread_count() == before + cores; });
  }
  BOOST_CHECK_NO_THROW(until([&] { return libzmq_io_thread_count() == before; }));
}

BOOST_AUTO_TEST_CASE(a_drain_leaves_no_result_in_doubt_whose_reply_was_folded) {
  std::optional<LiveSidecar> sidecar(std::in_place,
                                     core::Limits{.heartbeat_interval = 2min, .heartbeat_timeout = 5min});
  Inbox<Outcome> outcomes;
  GatewayStreamer broker({.endpoint = sidecar->endpoint(), .connection = quiet(), .on_outcome = outcomes.sink()});
  Inbox<Notice> notices;
  Gateway gateway({.on_notice = notices.sink()});
  gateway.add_worker({"quick"}, [](Job job) { job.complete(); });
  gateway.add_sidecar(sidecar->endpoint());
  for (int key = 0; key < 20; ++key) {
    broker.offer({key, "quick"});
    outcomes.take();
  }
  sidecar.reset();
  while (notices.take().kind != Notice::Kind::disconnected) continue;
  gateway.close(0s);
  for (Notice notice = notices.take(); notice.kind != Notice::Kind::closed; notice = notices.take())
    BOOST_TEST(notice.code != "results_dropped");
}

BOOST_AUTO_TEST_SUITE_END()
