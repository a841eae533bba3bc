// The floor for our transport: the sidecar's sockets and hops, with no logic and no look inside a message.
//   producer DEALER -> ROUTER, XPUB -> SUB worker DEALER -> ROUTER, ROUTER -> DEALER producer

#include <thread>
#include <zmq.hpp>

#include "tests/bench/drivers/load.hpp"
#include "tests/bench/drivers/process.hpp"
#include "tests/bench/drivers/roles.hpp"
#include "tests/bench/drivers/tally.hpp"

namespace bench {
namespace {

constexpr std::size_t batch_bytes = std::size_t{64} * 1024;
constexpr std::string_view producer_id = "producer";
constexpr std::string_view topic = "jobs/";

zmq::socket_t open_socket(zmq::context_t& context, zmq::socket_type type) {
  zmq::socket_t socket(context, type);
  // The number in flight is the only bound, so nothing is dropped.
  socket.set(zmq::sockopt::sndhwm, 0);
  socket.set(zmq::sockopt::rcvhwm, 0);
  return socket;
}

zmq::message_t receive(zmq::socket_t& socket) {
  zmq::message_t frame;
  if (!socket.recv(frame)) fail("the relay's socket gave no frame");
  return frame;
}

void send(zmq::socket_t& socket, std::string_view address, zmq::message_t body) {
  socket.send(zmq::buffer(address), zmq::send_flags::sndmore);
  socket.send(body, zmq::send_flags::none);
}

// A batch is the size of a record, then records. Its answer is their keys.
void produce(const Flags& flags, Load& load) {
  zmq::context_t context;
  zmq::socket_t commands = open_socket(context, zmq::socket_type::dealer);
  commands.set(zmq::sockopt::routing_id, producer_id);
  commands.connect("tcp://" + flags.server);

  Record record(flags);
  const std::uint64_t record_bytes = record.size();
  std::string batch(reinterpret_cast<const char*>(&record_bytes), sizeof record_bytes);
  const auto flush = [&] {
    if (batch.size() > sizeof record_bytes) commands.send(zmq::buffer(batch));
    batch.resize(sizeof record_bytes);
  };
  const auto add = [&](Ticket ticket) {
    if (batch.size() + record_bytes > batch_bytes) flush();
    batch += record.encode(ticket);
  };
  load.start(add);
  while (true) {
    flush();
    const zmq::message_t answer = receive(commands);
    for (std::string_view keys = answer.to_string_view(); !keys.empty(); keys.remove_prefix(key_bytes)) {
      if (const auto next = load.finish(key_of(keys))) add(*next);
    }
  }
}

void work(zmq::socket_t& pushes, zmq::socket_t& commands, Tally& tally) {
  for (std::string keys;; keys.clear()) {
    receive(pushes);  // the topic
    const zmq::message_t batch = receive(pushes);
    std::uint64_t record_bytes = 0;
    std::memcpy(&record_bytes, batch.data(), sizeof record_bytes);
    std::string_view records = batch.to_string_view().substr(sizeof record_bytes);
    for (; !records.empty(); records.remove_prefix(record_bytes)) {
      tally.handle(records.substr(key_bytes, record_bytes - key_bytes));
      keys += records.substr(0, key_bytes);
    }
    commands.send(zmq::buffer(keys));
  }
}

}  // namespace

void relay_producer(const Flags& flags) {
  Load load(flags);
  load.run([&] { produce(flags, load); });
}

void relay_worker(const Flags& flags) {
  Tally tally(flags);
  zmq::context_t context;
  zmq::socket_t commands = open_socket(context, zmq::socket_type::dealer);
  zmq::socket_t pushes = open_socket(context, zmq::socket_type::sub);
  commands.connect("tcp://" + flags.server);
  pushes.set(zmq::sockopt::subscribe, topic);
  pushes.connect("tcp://" + flags.push);
  std::thread([&] { work(pushes, commands, tally); }).detach();
  tally.run();
}

void relay_server(const Flags& flags) {
  zmq::context_t context;
  zmq::socket_t commands = open_socket(context, zmq::socket_type::router);
  zmq::socket_t pushes = open_socket(context, zmq::socket_type::xpub);
  commands.set(zmq::sockopt::router_handover, true);
  pushes.bind("tcp://" + flags.push);
  commands.bind("tcp://" + flags.server);
  receive(pushes);  // Until the worker's subscription, jobs would be dropped.
  while (true) {
    if (receive(commands).to_string_view() == producer_id) {
      send(pushes, topic, receive(commands));
    } else {
      send(commands, producer_id, receive(commands));
    }
  }
}

}  // namespace bench
