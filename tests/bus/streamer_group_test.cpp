// Many brokers on one set of threads and one connection.
#include <filesystem>
#include <list>
#include <set>
#include <zmq_addon.hpp>

#include "bus/zmq/keys.hpp"
#include "codec/messages/replies.hpp"
#include "tests/bus/live_rig.hpp"
#include "tests/check.hpp"

namespace jobstream::test {

struct Partitions {
  static std::ptrdiff_t count_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }

  /// Its outcomes come with their partition's name as their code.
  GatewayStreamer& lead(const std::string& endpoint, const std::string& name) {
    const auto on_outcome = [name, sink = outcomes.sink()](Outcome outcome) {
      outcome.code = name;
      sink(std::move(outcome));
    };
    return streamers.emplace_back(group,
                                  GatewayStreamer::Options{.endpoint = endpoint,
                                                           .connection = {.name = name, .on_notice = notices.sink()},
                                                           .on_outcome = on_outcome,
                                                           .term = 1});
  }

  void await_sessions(std::size_t count) {
    while (count > 0) count -= notices.take().kind == Notice::Kind::connected ? 1U : 0U;
  }

  Inbox<Outcome> outcomes;
  Inbox<Notice> notices;
  StreamerGroup group;
  std::list<GatewayStreamer> streamers;
};

/// A sidecar's command socket that answers only when the test does.
struct BareRouter {
  BareRouter() {
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::rcvhwm, 1);
    socket.set(zmq::sockopt::sndhwm, 0);
    socket.set(zmq::sockopt::rcvtimeo, 30'000);
    socket.bind("tcp://127.0.0.1:*");
  }

  [[nodiscard]] std::string endpoint() const { return socket.get(zmq::sockopt::last_endpoint); }

  /// The connection, the route and the body.
  std::vector<std::string> receive() {
    zmq::multipart_t frames(socket);
    BOOST_REQUIRE(frames.size() == 3U);
    return {frames.popstr(), frames.popstr(), frames.popstr()};
  }

  void welcome(const std::vector<std::string>& hello) {
    const codec::Buffer body = codec::write_ok(std::nullopt, codec::Welcome{.session = "token",
                                                                            .epoch = "e",
                                                                            .heartbeat = 1min,
                                                                            .session_timeout = 5min,
                                                                            .max_job_bytes = mebibyte,
                                                                            .max_message_bytes = 2 * mebibyte});
    zmq::send_multipart(socket, std::array{zmq::buffer(hello[0]), zmq::buffer(hello[1]), zmq::buffer(body.view())});
  }

  zmq::context_t context;
  zmq::socket_t socket{context, zmq::socket_type::router};
};

}  // namespace jobstream::test

using namespace jobstream;
using namespace jobstream::test;

BOOST_FIXTURE_TEST_SUITE(streamer_group, Partitions)

BOOST_AUTO_TEST_CASE(partitions_take_no_more_threads_or_descriptors_than_one_and_each_gets_its_own_outcome) {
  const LiveSidecar sidecar;
  lead(sidecar.endpoint(), "p0").offer({1, "name"});
  await_sessions(1);
  const auto threads = count_in("/proc/self/task");
  const auto descriptors = count_in("/proc/self/fd");
  for (int n = 1; n < 256; ++n) lead(sidecar.endpoint(), 'p' + std::to_string(n)).offer({1, "name"});
  await_sessions(255);
  // The sidecar is in this process, so its end of a connection would count too.
  BOOST_TEST(count_in("/proc/self/task") <= threads);
  BOOST_TEST(count_in("/proc/self/fd") <= descriptors);

  Gateway gateway(quiet());
  gateway.add_worker({"name"}, [](Job job) { job.complete(Variables().set("broker", job.broker())); });
  gateway.add_sidecar(sidecar.endpoint());
  std::set<std::string> served;
  for (int n = 0; n < 256; ++n) {
    const Outcome outcome = outcomes.take();
    BOOST_TEST(outcome.variables["broker"].as<std::string>() == outcome.code);
    served.insert(outcome.code);
  }
  BOOST_TEST(served.size() == 256U);
}

BOOST_AUTO_TEST_CASE(a_partition_that_is_replaced_deposed_or_destroyed_leaves_the_others_their_sessions) {
  // A request on its way would be answered `unknown_session` before its sender hears `replaced`. So no heartbeat is
  // due in this test, and the offer has had its answer.
  const LiveSidecar sidecar({.heartbeat_interval = 1min, .heartbeat_timeout = 5min});
  Inbox<Notice> bystander_notices;
  GatewayStreamer bystander(group,
                            {.endpoint = sidecar.endpoint(), .connection = {.on_notice = bystander_notices.sink()}});
  lead(sidecar.endpoint(), "p1").offer({1, "unserved"});
  await_sessions(1);
  BOOST_TEST(streamers.front().streams("unserved").empty());
  {
    const GatewayStreamer twin({.endpoint = sidecar.endpoint(), .connection = quiet("p1"), .term = 1});
    BOOST_TEST(notices.take().code == "replaced");
  }
  await_sessions(1);
  const GatewayStreamer heir(group, {.endpoint = sidecar.endpoint(), .connection = quiet("p1"), .term = 2});
  BOOST_TEST(contains(error_of<Error>([&] { streamers.front().wait(); }), "deposed"));
  BOOST_CHECK(outcomes.take().kind == Outcome::Kind::abandoned);
  // This one is destroyed before its hello has an answer.
  lead(sidecar.endpoint(), "p2");
  streamers.clear();

  BOOST_TEST(bystander.streams("unserved").empty());
  bystander.close();
  BOOST_CHECK(bystander_notices.take().kind == Notice::Kind::connected);
  BOOST_CHECK(bystander_notices.take().kind == Notice::Kind::closed);
}

BOOST_AUTO_TEST_CASE(every_partition_comes_back_after_its_sidecar_restarts) {
  const core::Limits limits{.reclaim_window = 0s};
  std::optional<LiveSidecar> sidecar(std::in_place, limits);
  const std::string endpoint = sidecar->endpoint();
  for (int n = 0; n < 256; ++n) lead(endpoint, 'p' + std::to_string(n)).offer({1, "t"});
  await_sessions(256);
  sidecar.reset();
  while (notices.take().code != "unreachable") {
  }
  sidecar.emplace(limits, endpoint);

  Gateway gateway(quiet());
  gateway.add_worker({"t"}, [](Job job) { job.complete(); });
  gateway.add_sidecar(endpoint);
  for (int n = 0; n < 256; ++n) BOOST_CHECK(outcomes.take().kind == Outcome::Kind::completed);
}

BOOST_AUTO_TEST_CASE(a_connection_is_replaced_only_when_no_session_hears_anything_on_it) {
  BareRouter silent;
  BareRouter half_deaf;
  for (const BareRouter* router : {&silent, &half_deaf}) lead(router->endpoint(), "ignored");
  const auto ignored = half_deaf.receive();
  lead(half_deaf.endpoint(), "answered");
  half_deaf.welcome(half_deaf.receive());

  const auto repeated = half_deaf.receive();
  BOOST_TEST(repeated[0] == ignored[0]);
  BOOST_TEST(repeated[1] != ignored[1]);
  const auto first = silent.receive();
  BOOST_TEST(silent.receive()[0] != first[0]);
}

BOOST_AUTO_TEST_CASE(no_request_is_lost_while_the_sidecar_does_not_read) {
  constexpr std::size_t more_than_libzmq_queues = 2000;
  BareRouter router;
  for (std::size_t n = 0; n < more_than_libzmq_queues; ++n) {
    lead(router.endpoint(), 'p' + std::to_string(n));
    router.welcome(router.receive());
  }
  await_sessions(more_than_libzmq_queues);
  const Offer offer{.key = 1, .job_type = "t", .variables = Variables().set("v", std::string(16 * kibibyte, 'x'))};
  for (GatewayStreamer& streamer : streamers) streamer.offer(offer);
  std::set<std::string> routes;
  for (std::size_t n = 0; n < more_than_libzmq_queues; ++n) routes.insert(router.receive()[1]);
  BOOST_TEST(routes.size() == more_than_libzmq_queues);
}

BOOST_AUTO_TEST_CASE(a_streamer_with_other_keys_has_a_connection_of_its_own_and_may_outlive_its_group) {
  const LiveSidecar keyless;
  const auto folder = std::filesystem::temp_directory_path() / ("jobstream-" + bus::random_id());
  std::filesystem::create_directory(folder);
  bus::write_certificates(folder / "k", bus::generate_key_pair());
  Connection with_keys = quiet();
  with_keys.secret_key_file = folder / "k.key_secret";
  with_keys.server_key_file = folder / "k.key";

  std::optional<StreamerGroup> brief(std::in_place);
  GatewayStreamer plain(*brief, {.endpoint = keyless.endpoint(), .connection = quiet()});
  GatewayStreamer keyed(*brief, {.endpoint = keyless.endpoint(), .connection = with_keys});
  brief.reset();
  std::filesystem::remove_all(folder);
  BOOST_TEST(contains(error_of<Error>([&] { keyed.wait(); }), "the sidecar has none"));
  BOOST_TEST(plain.streams("t").empty());
}

BOOST_AUTO_TEST_SUITE_END()
