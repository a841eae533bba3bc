#pragma once

#include <unordered_map>

#include "bus/zmq/listener.hpp"
#include "codec/messages/protocol.hpp"

namespace jobstream::bus {

/// The sidecar's ROUTER and XPUB, with the flow control in bytes that libzmq lacks.
class ServerSockets {
 public:
  struct Options {
    std::vector<Endpoint> listen;
    Endpoint push;
    std::size_t max_message_bytes = 0;
    /// Sizes each subscriber's queue, so that one full of ordinary batches pins half of this.
    std::size_t push_memory_bytes = 0;
    /// A subscriber that takes nothing for this long is cut off.
    Millis subscriber_patience{};
    Listener::Options access{};
  };

  struct Command {
    codec::Envelope envelope;
    zmq::message_t body;
  };

  struct Subscription {
    std::string topic;
    bool subscribed = false;
  };

  enum class Sent : std::uint8_t { yes, no_room, peer_gone };

  explicit ServerSockets(Options options);
  ServerSockets(const ServerSockets&) = delete;
  ServerSockets& operator=(const ServerSockets&) = delete;
  ~ServerSockets() { listener_.close(); }

  /// Returns when a socket has input or one of `others` is ready, which it fills in, or after `timeout`.
  void wait(std::span<pollfd> others, Instant::duration timeout);
  bool receive(Command& command);
  std::optional<Subscription> receive_subscription();
  /// Returns when receive_subscription() may have something, or after `timeout`.
  void wait_for_subscription(Instant::duration timeout);
  /// Whether the connection is known to have closed. Once receive() then finds nothing, all that it sent is read.
  [[nodiscard]] bool was_closed(int fd) const { return listener_.was_closed(fd); }

  /// These take the body only if they send it. Traffic that `may_wait` is refused while the connection has much unsent.
  Sent send(const codec::Envelope& envelope, codec::Buffer& body, bool may_wait);
  /// The gateway has read all but `maybe_unread` of the topic's messages.
  bool publish(const std::string& topic, codec::Buffer& body, std::uint64_t maybe_unread);
  /// For a topic that no job depends on. The message is dropped if its subscribers have left too much unread.
  void publish_copy(const std::string& topic, codec::Buffer& body);
  [[nodiscard]] std::size_t pinned_push_bytes() const { return all_pushes_.bytes; }
  /// Whether libzmq or the kernel still holds something that was sent to this open command connection.
  bool has_undelivered(const std::string& routing_id, int fd);

  /// Makes the destructor wait that long for unsent messages.
  void linger(Millis longest);

  [[nodiscard]] Listener& listener() { return listener_; }
  [[nodiscard]] const std::vector<Endpoint>& command_endpoints() const { return command_endpoints_; }
  [[nodiscard]] const Endpoint& push_endpoint() const { return push_endpoint_; }

 private:
  /// One meter for each connection or topic that has something unsent.
  class Meters {
   public:
    const std::shared_ptr<Meter>& of(const std::string& name);

   private:
    std::unordered_map<std::string, std::shared_ptr<Meter>> meters_;
    std::size_t sweep_at_size_ = 0;
  };

  // These come before the context, whose end frees the last messages.
  Meter all_pushes_;
  std::shared_ptr<Meter> all_copies_ = std::make_shared<Meter>();
  zmq::context_t context_;
  Listener listener_;
  Socket commands_;
  Socket pushes_;
  std::vector<Endpoint> command_endpoints_;
  Endpoint push_endpoint_;
  std::size_t push_window_messages_;
  std::size_t published_ = 0;
  Meters connection_meters_;
  Meters topic_meters_;
  std::vector<Socket*> all_sockets_;
  std::vector<pollfd> poll_entries_;
};

}  // namespace jobstream::bus
