#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <zmq.hpp>

#include "bus/zmq/descriptor.hpp"
#include "codec/msgpack/buffer.hpp"

namespace jobstream::bus {

/// A socket that never blocks, for a loop of our own: zmq_poll costs a system call for each socket and turn.
/// A socket's descriptor signals only news, and any use of the socket may swallow that signal. So after any use the
/// socket counts as readable until a read finds nothing.
class Socket {
 public:
  Socket(zmq::context_t& context, zmq::socket_type type);

  /// For options, bind and connect.
  zmq::socket_t& raw() {
    maybe_readable_ = true;
    return socket_;
  }

  bool receive(zmq::message_t& frame);
  /// Returns 0 or the errno.
  int send(zmq::message_t& frame, bool more);
  int send(std::string_view frame, bool more);

  /// Catches up with the I/O thread, and says whether a message waits. Never sleep while one does.
  bool has_input();

  void assume_readable() { maybe_readable_ = true; }
  [[nodiscard]] int fd() const { return fd_; }
  /// That descriptor has news, and may be this socket's.
  void note(int ready_fd) { maybe_readable_ = maybe_readable_ || ready_fd == fd_; }

 private:
  zmq::socket_t socket_;
  int fd_;
  bool maybe_readable_ = true;
};

/// A socket's connection events. It must be read, or libzmq's I/O thread stops; destroy it before its socket.
class Monitor {
 public:
  struct Event {
    std::uint16_t kind = 0;
    std::uint32_t value = 0;
  };

  Monitor(zmq::context_t& context, Socket& watched, int kinds);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  std::optional<Event> receive();
  Socket& socket() { return socket_; }
  Socket& watched() { return watched_; }

 private:
  Socket& watched_;
  Socket socket_;
};

/// Counts what libzmq has been given and has not yet written out. Its high-water marks count only messages.
struct Meter {
  std::atomic<std::size_t> messages = 0;
  std::atomic<std::size_t> bytes = 0;
};

/// Hands the bytes to libzmq without a copy. They count on both meters until it frees them.
zmq::message_t to_frame(codec::Buffer body, std::shared_ptr<Meter> meter = {}, Meter* total = nullptr);

/// The protocol's heartbeats judge sessions; this only clears away connections to hosts that have vanished.
/// ZMTP's own heartbeats stay off: in libzmq 4.3.4 they cut off backlogged peers and can abort the process.
void enable_tcp_keepalive(Socket& socket);

}  // namespace jobstream::bus
