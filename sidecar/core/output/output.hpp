// What the core returns to its owner.
#pragma once

#include <span>
#include <variant>

#include "sidecar/core/model/session.hpp"

namespace jobstream::core {

/// The messages that wait to be sent. The owner moves out the bodies of as many as the transport takes, in order, fills
/// in the fields that say so, and hands it back to Core::on_sent() before any other call that changes the core.
struct Output {
  struct Pushes {
    /// Null if the session has ended. Its last message gets one try.
    Gateway* gateway = nullptr;
    const std::string* topic = nullptr;
    std::span<Message> messages;
    /// The gateway has read all but this many of the messages that were sent before.
    std::uint64_t maybe_unread = 0;

    std::size_t sent_count = 0;
  };

  struct Events {
    /// Null if the session has ended. Its last messages get one try.
    Broker* broker = nullptr;
    const codec::Envelope* envelope = nullptr;
    std::span<Message> messages;

    std::size_t sent_count = 0;
    bool connection_gone = false;
  };

  /// A message on a debug topic. It gets one try.
  struct Copy {
    std::string topic;
    codec::Buffer body;
  };

  std::vector<Pushes> pushes;
  std::vector<Events> events;
  std::vector<Copy> copies;
};

/// How the pushes to a fleet are going.
struct PushFlow {
  /// The gateways that have been given a message since the last write, and those of them that have jobs in it.
  std::size_t gateways = 0;
  std::size_t gateways_with_jobs = 0;
  /// Whether, since the last output, any gateway has sent a heartbeat, or its first report on its last push.
  bool has_answers = false;
};

/// Something that the core did and that its owner may want to log.
struct LogEntry {
  struct Ended {
    std::string epoch;
    codec::Ending ending;
  };

  struct Pushed {
    std::string broker;
    Key key;
    std::string job_type;
    std::string worker_id;
    std::uint32_t attempt = 0;
  };

  struct Controlled {
    Control control;
    /// It was set before, and the session has only brought it here.
    bool is_restored = false;
  };

  /// No session has done this.
  struct PauseEnded {
    std::string job_type;
  };

  struct Cancelled {
    std::string broker;
    Key key;
  };

  struct Evicted {
    std::string gateway;
  };

  struct Drained {};

  using What = std::variant<Ended, Pushed, Controlled, PauseEnded, Cancelled, Evicted, Drained>;

  static LogEntry about(const Session& session, What what);

  codec::Role role = codec::Role::operator_;
  std::string space{};
  std::string name{};
  std::string principal{};
  What what;
};

}  // namespace jobstream::core
