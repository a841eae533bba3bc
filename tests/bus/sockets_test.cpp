// The libzmq behaviour that the transport is shaped by.
#include "bus/zmq/server_sockets.hpp"
#include "tests/check.hpp"

namespace jobstream::test {
namespace {

using namespace std::chrono_literals;
using bus::Endpoint;
using Sent = bus::ServerSockets::Sent;

codec::Buffer bytes(std::size_t count) {
  codec::Buffer buffer;
  buffer.append(std::string(count, 'x'));
  return buffer;
}

}  // namespace

struct Sockets {
  template <class Condition>
  void until(Condition&& condition) {
    for (const auto deadline = std::chrono::steady_clock::now() + 30s; !condition(); server.wait({}, 1ms)) {
      BOOST_REQUIRE(std::chrono::steady_clock::now() < deadline);
    }
  }

  zmq::socket_t client(zmq::socket_type type) {
    zmq::socket_t socket(context, type);
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::rcvhwm, 1);
    socket.set(zmq::sockopt::rcvtimeo, 30'000);
    return socket;
  }

  zmq::socket_t known_dealer(const char* routing_id) {
    zmq::socket_t dealer = client(zmq::socket_type::dealer);
    dealer.set(zmq::sockopt::routing_id, routing_id);
    dealer.connect(server.command_endpoints().front().to_string());
    dealer.send(zmq::str_buffer("w1"), zmq::send_flags::sndmore);
    dealer.send(zmq::str_buffer("body"));
    until([this] { return server.receive(command); });
    return dealer;
  }

  zmq::socket_t subscriber(const std::string& topic) {
    zmq::socket_t socket = client(zmq::socket_type::sub);
    socket.set(zmq::sockopt::subscribe, topic);
    socket.connect(server.push_endpoint().to_string());
    BOOST_TEST(next_subscription() == '+' + topic);
    return socket;
  }

  std::string next_subscription() {
    std::optional<bus::ServerSockets::Subscription> notice;
    until([&] { return (notice = server.receive_subscription()).has_value(); });
    return (notice->subscribed ? '+' : '-') + notice->topic;
  }

  bus::ServerSockets server{
      {{Endpoint::parse("127.0.0.1:0")}, Endpoint::parse("127.0.0.1:0"), mebibyte, mebibyte, 10min}};
  bus::ServerSockets::Command command;
  zmq::context_t context;
};

BOOST_AUTO_TEST_SUITE(sockets)

BOOST_AUTO_TEST_CASE(endpoints_are_read_as_people_write_them) {
  BOOST_TEST(Endpoint::parse("broker-0.jobs:5570").to_string() == "tcp://broker-0.jobs:5570");
  BOOST_TEST(Endpoint::parse("tcp://[::1]:1").host == "::1");
  BOOST_TEST(Endpoint::parse("*:*").to_string() == "tcp://0.0.0.0:0");
  BOOST_TEST(Endpoint::parse("ipc:///run/a b").path == "/run/a b");
  for (const char* bad :
       {"", "host", "::1:5570", "http://host:1", "host:65536", "host:0", "host:1/", "ipc://", "a;b:1"}) {
    BOOST_CHECK_THROW(Endpoint::parse_remote(bad), std::invalid_argument);
  }
}

BOOST_FIXTURE_TEST_CASE(a_command_comes_with_its_envelope_and_principal, Sockets) {
  const zmq::socket_t dealer = known_dealer("conn");
  BOOST_CHECK(command.envelope == codec::Envelope({"conn", "w1"}));
  BOOST_TEST(bus::principal_of(command.body) == "local");
}

BOOST_FIXTURE_TEST_CASE(a_refused_send_keeps_its_body_and_misdirects_nothing, Sockets) {
  zmq::socket_t dealer = known_dealer("conn");
  codec::Buffer body = bytes(5);
  BOOST_CHECK(server.send({"nobody", "conn"}, body, false) == Sent::peer_gone);
  BOOST_CHECK(server.send({"conn"}, body, false) == Sent::yes);
  zmq::message_t received;
  BOOST_CHECK(dealer.recv(received) && received.to_string() == "xxxxx" && !received.more());
}

BOOST_FIXTURE_TEST_CASE(events_wait_while_replies_still_go, Sockets) {
  const zmq::socket_t never_reads = known_dealer("conn");
  std::size_t sent = 0;
  for (codec::Buffer body = bytes(mebibyte); server.send({"conn"}, body, true) == Sent::yes; body = bytes(mebibyte))
    BOOST_REQUIRE(++sent < 100);
  codec::Buffer reply = bytes(10);
  BOOST_CHECK(server.send({"conn"}, reply, false) == Sent::yes);
}

BOOST_FIXTURE_TEST_CASE(short_replies_queue_behind_a_huge_one_and_more_huge_ones_do_not, Sockets) {
  const zmq::socket_t never_reads = known_dealer("conn");
  std::size_t sent = 0;
  for (codec::Buffer body = bytes(20 * mebibyte); server.send({"conn"}, body, false) == Sent::yes;
       body = bytes(20 * mebibyte))
    BOOST_REQUIRE(++sent < 9);
  for (int count = 0; count < 64; ++count) {
    codec::Buffer reply = bytes(10);
    BOOST_CHECK(server.send({"conn"}, reply, false) == Sent::yes);
  }
}

BOOST_FIXTURE_TEST_CASE(a_tap_does_not_hide_that_a_gateway_has_gone, Sockets) {
  const zmq::socket_t tap = subscriber("jobs/");
  subscriber("jobs/default/gw/1/").close();
  BOOST_TEST(next_subscription() == "-jobs/default/gw/1/");
}

BOOST_FIXTURE_TEST_CASE(a_burst_far_over_the_high_water_mark_loses_nothing, Sockets) {
  constexpr std::uint64_t burst = 3000;
  zmq::socket_t gateway = subscriber("t");
  std::uint64_t published = 0;
  std::uint64_t received = 0;
  until([&] {
    for (codec::Buffer body = bytes(30'000); published < burst && server.publish("t", body, published);
         body = bytes(30'000))
      ++published;
    for (zmq::message_t frame; gateway.recv(frame, zmq::recv_flags::dontwait);) received += frame.more() ? 0U : 1U;
    return received == burst;
  });
  until([this] { return server.pinned_push_bytes() == 0; });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
