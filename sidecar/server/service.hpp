#pragma once

#include <deque>

#include "sidecar/core/core.hpp"
#include "sidecar/core/inspect/inspect.hpp"
#include "sidecar/server/access.hpp"
#include "sidecar/server/metrics.hpp"
#include "sidecar/server/transport.hpp"

namespace jobstream::server {

/// Turns requests' bytes into replies' bytes: it decodes, checks who is asking, runs the core, and logs.
/// It has no socket, so the simulation runs it too.
class Service {
 public:
  Service(core::Core& core, const Access& access) : core_(core), access_(access) {}

  void handle(const codec::Envelope& envelope, std::string_view body, std::string_view principal,
              core::ConnectionId connection = 0);
  /// Sends pushes first, since a job is more urgent than an `ok`; then replies; then events.
  void flush(Transport& transport, bool holds_pushes = false);

  /// A long status takes many flushes, so the owner should not sleep.
  [[nodiscard]] bool has_unfinished_replies() const { return !behind_status_.empty(); }
  [[nodiscard]] std::size_t unsent_reply_bytes() const { return unsent_reply_bytes_; }
  /// The results for which there was no room when a drain ended.
  [[nodiscard]] std::size_t unsent_results() const { return unsent_results_; }
  [[nodiscard]] const CommandCounts& command_counts() const { return command_counts_; }

 private:
  struct Reply {
    codec::Envelope envelope;
    codec::Buffer body;
    /// Ends as `slow` if there is no room for the reply.
    std::string session;
    /// All since the session's last reply, because this one may overtake a push that names them.
    std::optional<codec::Folded> folded;
    /// Set while the body is a status that is not whole yet.
    std::unique_ptr<core::StatusWalk> status;
  };

  codec::Result run(const codec::Request& request, Reply& reply, std::string_view principal,
                    core::ConnectionId connection);
  codec::Welcome greet(const codec::Hello& hello, const codec::Envelope& envelope, std::string_view principal,
                       core::ConnectionId connection);

  /// Returns whether the body is whole.
  bool work_on(Reply& reply);
  void send_replies(Transport& transport);
  void send(Reply& reply, Transport& transport);
  void send_events(core::Output::Events& events, Transport& transport);
  [[nodiscard]] bool is_disconnecting(const std::string& token) const;
  void write_log();

  core::Core& core_;
  const Access& access_;
  /// Entries past `reply_count_` are kept for their buffers.
  std::vector<Reply> replies_;
  std::size_t reply_count_ = 0;
  /// Long statuses, and the replies that their connections are owed after them.
  std::deque<Reply> behind_status_;
  /// Replies to gateways that are probably dead, which wait for the end of the session. Writing to a closed connection
  /// resets it, and that would discard the reports that are still on their way.
  std::vector<Reply> to_disconnecting_;
  std::vector<std::string> slow_sessions_;
  std::size_t unsent_reply_bytes_ = 0;
  std::size_t unsent_results_ = 0;
  CommandCounts command_counts_{};
};

}  // namespace jobstream::server
