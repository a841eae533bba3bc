#include "bus/zmq/socket.hpp"

#include <cstring>

namespace jobstream::bus {
namespace {

struct Parcel {
  codec::Buffer body;
  std::shared_ptr<Meter> meter;
  Meter* total;
  /// Only so that ThreadSanitizer sees the hand-over, which happens inside libzmq.
  std::atomic<bool> packed = false;
};

/// Usually runs on libzmq's I/O thread.
void free_parcel(void* /*data*/, void* hint) {
  const std::unique_ptr<Parcel> parcel(static_cast<Parcel*>(hint));
  parcel->packed.load(std::memory_order_acquire);
  for (Meter* meter : {parcel->meter.get(), parcel->total}) {
    if (meter == nullptr) continue;
    meter->bytes -= parcel->body.capacity();
    --meter->messages;
  }
}

}  // namespace

Socket::Socket(zmq::context_t& context, zmq::socket_type type)
    : socket_(context, type), fd_(socket_.get(zmq::sockopt::fd)) {
  socket_.set(zmq::sockopt::linger, 0);
}

bool Socket::receive(zmq::message_t& frame) {
  while (maybe_readable_) {
    if (zmq_msg_recv(frame.handle(), socket_.handle(), ZMQ_DONTWAIT) >= 0) return true;
    maybe_readable_ = errno == EINTR;
  }
  return false;
}

int Socket::send(zmq::message_t& frame, bool more) {
  maybe_readable_ = true;
  while (zmq_msg_send(frame.handle(), socket_.handle(), ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0)) < 0) {
    if (errno != EINTR) return errno;
  }
  return 0;
}

int Socket::send(std::string_view frame, bool more) {
  zmq::message_t copy(frame.data(), frame.size());
  return send(copy, more);
}

bool Socket::has_input() {
  if (!maybe_readable_) return false;
  int events = ZMQ_POLLIN;  // stays so if the call is interrupted
  std::size_t size = sizeof events;
  zmq_getsockopt(socket_.handle(), ZMQ_EVENTS, &events, &size);
  return maybe_readable_ = (events & ZMQ_POLLIN) != 0;
}

Monitor::Monitor(zmq::context_t& context, Socket& watched, int kinds)
    : watched_(watched), socket_(context, zmq::socket_type::pair) {
  static std::atomic<std::uint64_t> monitors_made = 0;
  const std::string address = "inproc://monitor-" + std::to_string(monitors_made++);
  if (zmq_socket_monitor(watched.raw().handle(), address.c_str(), kinds) != 0) throw zmq::error_t();
  socket_.raw().set(zmq::sockopt::rcvhwm, 0);
  socket_.raw().connect(address);
}

Monitor::~Monitor() { zmq_socket_monitor(watched_.raw().handle(), nullptr, 0); }

std::optional<Monitor::Event> Monitor::receive() {
  zmq::message_t frame;
  if (!socket_.receive(frame)) return std::nullopt;
  Event event;
  std::memcpy(&event.kind, frame.data(), sizeof event.kind);
  std::memcpy(&event.value, frame.data<char>() + sizeof event.kind, sizeof event.value);
  socket_.receive(frame);  // the address
  return event;
}

zmq::message_t to_frame(codec::Buffer body, std::shared_ptr<Meter> meter, Meter* total) {
  for (Meter* each : {meter.get(), total}) {
    if (each == nullptr) continue;
    each->bytes += body.capacity();
    ++each->messages;
  }
  auto* parcel = new Parcel{std::move(body), std::move(meter), total};
  zmq::message_t frame(parcel->body.data(), parcel->body.size(), free_parcel, parcel);
  parcel->packed.store(true, std::memory_order_release);
  return frame;
}

void enable_tcp_keepalive(Socket& socket) {
  socket.raw().set(zmq::sockopt::tcp_keepalive, 1);
  socket.raw().set(zmq::sockopt::tcp_keepalive_idle, 30);
  socket.raw().set(zmq::sockopt::tcp_keepalive_intvl, 10);
  socket.raw().set(zmq::sockopt::tcp_keepalive_cnt, 3);
}

}  // namespace jobstream::bus
