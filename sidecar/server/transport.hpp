#pragma once

#include "codec/messages/protocol.hpp"
#include "codec/msgpack/buffer.hpp"

namespace jobstream::core {
struct Broker;
}

namespace jobstream::server {

/// Where replies and the core's output go: the sockets, or a simulated network. A send that succeeds takes the body.
class Transport {
 public:
  enum class Traffic : std::uint8_t {
    /// May be told to wait long before the connection is full, which leaves room for replies.
    events,
    /// A reply, or an ended session's last message. It gets one try.
    urgent,
  };
  enum class Delivery : std::uint8_t { sent, no_room, gone };

  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  virtual Delivery send(const codec::Envelope& envelope, codec::Buffer& body, Traffic traffic) = 0;
  /// What has just been sent to the broker may have results in it.
  virtual void on_results_sent(const core::Broker& /*broker*/) {}
  /// Refuses if the message might be dropped. The gateway has read all but `maybe_unread` of the topic's messages.
  virtual bool publish(const std::string& topic, codec::Buffer& body, std::uint64_t maybe_unread) = 0;
  /// For a debug topic. It gets one try, and pins no push bytes.
  virtual void publish_copy(const std::string& /*topic*/, codec::Buffer& /*body*/) {}
  /// Published messages that some subscriber has yet to take.
  [[nodiscard]] virtual std::size_t pinned_push_bytes() const = 0;
};

}  // namespace jobstream::server
